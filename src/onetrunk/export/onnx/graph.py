"""Build an ONNX graph with one call per operator."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from onetrunk.utils.optional_imports import import_optional

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

ML_DOMAIN = "ai.onnx.ml"

type Shape = Sequence[int | str | None]


class GraphBuilder:
    """Tensors are referred to by name. An operator input that is not a `str` becomes a constant."""

    def __init__(self, unused_names: Iterator[str]) -> None:
        self.onnx: Any = import_optional("onnx", "onnx", "onnx")
        self.unused_names = unused_names  # shared with the builders of loop bodies
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """Add an operator with one output, and return the output's name."""
        return self.add_node(operator, inputs, [next(self.unused_names)], **attributes)[0]

    def add_node(
        self, operator: str, inputs: Sequence[ArrayLike], outputs: list[str], **attributes: Any
    ) -> list[str]:
        """Add an operator, and return `outputs`."""
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        attributes = {
            key: self.onnx.numpy_helper.from_array(value)
            if isinstance(value, np.ndarray)
            else value
            for key, value in attributes.items()
        }
        self._nodes.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def add_constant(self, value: ArrayLike) -> str:
        name = next(self.unused_names)
        self._constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def add_input(self, dtype: DTypeLike, shape: Shape, name: str | None = None) -> str:
        name = name or next(self.unused_names)
        self._inputs.append(self._make_value_info(name, dtype, shape))
        return name

    def add_output(
        self, tensor: str, dtype: DTypeLike, shape: Shape, name: str | None = None
    ) -> None:
        (name,) = self.add_node("Identity", [tensor], [name or next(self.unused_names)])
        self._outputs.append(self._make_value_info(name, dtype, shape))

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self("Cast", tensor, to=self._get_tensor_type(dtype))

    def find_nonzero(self, mask: str) -> str:
        """Return the indices at which the vector `mask` is true."""
        return self.flatten(self("NonZero", mask))

    def flatten(self, tensor: str) -> str:
        return self("Reshape", tensor, [-1])

    def build_graph(self, name: str) -> GraphProto:
        return self.onnx.helper.make_graph(
            self._nodes, name, self._inputs, self._outputs, self._constants
        )

    def _get_tensor_type(self, dtype: DTypeLike) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _make_value_info(self, name: str, dtype: DTypeLike, shape: Shape) -> ValueInfoProto:
        return self.onnx.helper.make_tensor_value_info(name, self._get_tensor_type(dtype), shape)
