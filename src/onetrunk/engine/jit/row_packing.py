"""The layout of a row index packed with another integer into one int64.

A packed value is `high << ROW_BITS | row`, where `high` is a rank or a node index. Packed values
sort by `high` first, and one load reads both parts.
"""

ROW_BITS = 32
ROW_MASK = (1 << ROW_BITS) - 1
