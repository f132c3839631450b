"""Type aliases for NumPy arrays and their records. Docstrings give the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

type BoolArray = NDArray[np.bool_]
type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type UInt8Array = NDArray[np.uint8]
type UInt32Array = NDArray[np.uint32]
type UInt64Array = NDArray[np.uint64]

type RecordArray = NDArray[np.void]  # any structured dtype
type NodeArray = NDArray[np.void]  # the dtype `engine.tree.node_array.NODE`

type Record = Any  # an element of a structured array; kernels access its fields as attributes
