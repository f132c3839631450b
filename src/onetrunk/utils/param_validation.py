"""Declare an estimator's parameters with their constraints and documentation, and validate them."""

import annotationlib
import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from types import MappingProxyType, NoneType, UnionType
from typing import Any, NamedTuple, dataclass_transform, get_args

import numpy as np

from onetrunk.exceptions import ParameterError
from onetrunk.utils.docstrings import format_entry, has_section, insert_section


class Constraint(NamedTuple):
    """A predicate on a parameter's value, and its description for error messages."""

    predicate: Callable[[Any], bool]
    description: str


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def integer_range(minimum: int, maximum: float = math.inf) -> Constraint:
    """Return a constraint that accepts the integers from `minimum` to `maximum`, inclusive."""

    def is_in_range(value: Any) -> bool:
        is_integer = isinstance(value, Integral) and not isinstance(value, bool)
        return is_integer and minimum <= int(value) <= maximum

    upper_bound = "" if maximum == math.inf else f" to {maximum:,}"
    return Constraint(is_in_range, f"an integer from {minimum}{upper_bound}")


def number_constraint(text: str, predicate: Callable[[float], bool]) -> Constraint:
    """Return a constraint that accepts the finite numbers that satisfy `predicate`."""
    return Constraint(lambda value: _is_finite_number(value) and predicate(value), text)


def instance_of(text: str, *types: type) -> Constraint:
    """Return a constraint that accepts the instances of `types`."""
    return Constraint(lambda value: isinstance(value, types), text)


BOOLEAN = instance_of("True or False", bool, np.bool_)
POSITIVE = number_constraint("a positive number", lambda value: value > 0)
NON_NEGATIVE = number_constraint("a non-negative number", lambda value: value >= 0)
FRACTION = number_constraint("a fraction in [0, 1]", lambda value: 0 <= value <= 1)
POSITIVE_FRACTION = number_constraint("a fraction in (0, 1]", lambda value: 0 < value <= 1)
OPEN_FRACTION = number_constraint("a fraction in (0, 1)", lambda value: 0 < value < 1)
TREE_COUNT = integer_range(1, 100_000)
SEED = integer_range(0, 2**32 - 1)
JOB_COUNT = Constraint(
    lambda value: integer_range(-(2**31)).predicate(value) and value != 0, "a non-zero integer"
)


def _is_satisfied(value: Any, constraint: Constraint | str | None) -> bool:
    if isinstance(constraint, Constraint):
        return constraint.predicate(value)
    return isinstance(value, str | None) and value == constraint


def _join_alternatives(texts: list[str]) -> str:
    *leading, last = texts
    return f"{', '.join(leading)} or {last}" if leading else last


def validate_parameter(name: str, value: Any, *constraints: Constraint | str | None) -> None:
    """Raise `ParameterError` unless `value` satisfies a constraint or equals a literal."""
    if not any(_is_satisfied(value, constraint) for constraint in constraints):
        texts = [
            each.description if isinstance(each, Constraint) else repr(each) for each in constraints
        ]
        raise ParameterError(f"{name} must be {_join_alternatives(texts)}, not {value!r}")


def validate_parameters(estimator: Any) -> None:
    """Validate each parameter of `estimator` against its declared constraints."""
    for field in dataclasses.fields(estimator):
        if constraints := field.metadata.get("constraints"):
            validate_parameter(field.name, getattr(estimator, field.name), *constraints)


def parameter(default: Any, *constraints: Constraint | str | None, doc: str = "") -> Any:
    """Declare a constructor parameter in a class that `with_parameters` decorates.

    `constraints` lists predicates and literal values; without any, every value is valid. `doc` is
    the description in the class docstring. An override inherits whichever of the two it omits, so
    a plain `name: type = value` changes only the default.
    """
    metadata = {"constraints": constraints, "doc": doc}
    return dataclasses.field(default=default, metadata={k: v for k, v in metadata.items() if v})


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_parameters[T](cls: type[T]) -> type[T]:
    """Generate the constructor and the docstring sections of an estimator class.

    The constructor takes the fields of `cls` and of its bases as keywords. Unless the docstring
    has a Parameters section, it gains one from those fields, and an Attributes section from the
    properties whose names end in `_` and whose docstrings read `type: description`.
    """
    inherited_metadata = {
        field.name: field.metadata
        for base in filter(dataclasses.is_dataclass, cls.__bases__)
        for field in dataclasses.fields(base)
    }
    decorated: Any = dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)
    for field in dataclasses.fields(decorated):
        field.metadata = MappingProxyType(
            {**inherited_metadata.get(field.name, {}), **field.metadata}
        )
    if cls.__doc__ and not has_section(cls.__doc__, "Parameters"):
        docstring = insert_section(cls.__doc__, "Parameters", _describe_parameters(cls))
        cls.__doc__ = insert_section(docstring, "Attributes", _describe_attributes(cls))
    return cls


def _describe_parameters(cls: Any) -> Iterator[str]:
    """Yield a docstring entry for each field, those of the most derived classes first."""
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for base in cls.__mro__:
        for name in annotationlib.get_annotations(base, format=annotationlib.Format.FORWARDREF):
            if field := fields.pop(name, None):
                type_text = f"{_format_type(field)}, default={field.default!r}"
                yield format_entry(name, type_text, field.metadata.get("doc", ""))


def _format_type(field: dataclasses.Field) -> str:
    """Return the annotation of `field` as text, with its string literals in place of `str`."""
    literals = [repr(c) for c in field.metadata.get("constraints", ()) if isinstance(c, str)]
    texts = {NoneType: "None", str: f"{{{', '.join(literals)}}}" if literals else "str"}
    types = get_args(field.type) if isinstance(field.type, UnionType) else (field.type,)
    return _join_alternatives([texts.get(t) or getattr(t, "__name__", str(t)) for t in types])


def _describe_attributes(cls: type) -> Iterator[str]:
    for name, member in inspect.getmembers_static(cls, lambda value: isinstance(value, property)):
        type_text, separator, description = (member.__doc__ or "").partition(": ")
        if separator and name.endswith("_") and not name.startswith("_"):
            yield format_entry(name, type_text, description)
