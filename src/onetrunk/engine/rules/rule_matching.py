"""Find the first rule that each row matches."""

import numpy as np

from onetrunk.engine.jit.decorators import kernel, to_unsigned
from onetrunk.engine.prediction.predictor import BLOCK_ROWS, as_contiguous
from onetrunk.engine.tree.branching import select_branch
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.typing import Array


def match_rules(
    conditions: Array, rule_ends: Array, used_features: Array, X_encoded: Array, workers: WorkerPool
) -> Array:
    """Return the index of each row's first matching rule, or `len(rule_ends)` if none matches.

    Each of `conditions` is a node record, satisfied by the rows that its split sends to `branch`.
    Its `feature` is an index into `used_features`. `rule_ends` holds the end offset of each rule
    in `conditions`.
    """
    row_count = len(X_encoded)
    rule_indices = np.empty(row_count, np.int64)

    def match_block(start: int) -> None:
        block = as_contiguous(X_encoded[start : start + BLOCK_ROWS, used_features])
        _match_rows(conditions, rule_ends, block, rule_indices[start:])

    workers.map_threads(match_block, range(0, row_count, BLOCK_ROWS), row_count * len(rule_ends))
    return rule_indices


@kernel
def _match_rows(conditions: Array, rule_ends: Array, block: Array, rule_indices: Array) -> None:
    for i in range(len(block)):
        rule = condition_index = 0
        while rule < len(rule_ends) and condition_index < rule_ends[to_unsigned(rule)]:
            split = conditions[to_unsigned(condition_index)]
            if select_branch(split, block[i, to_unsigned(split.feature)]) == split.branch:
                condition_index += 1
            else:
                rule, condition_index = rule + 1, rule_ends[to_unsigned(rule)]
        rule_indices[i] = rule
