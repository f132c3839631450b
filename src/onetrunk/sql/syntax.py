"""SQL fragments that are the same in every dialect."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MAX_OPERANDS = 32  # per group: databases limit expression depth and function argument counts


ROW_COLUMN = "input_row"  # reserved in every step, for a dialect that passes the row along


class Step(NamedTuple):
    """One common table expression, which reads the columns of the previous one."""

    computed: dict[str, str]  # SQL expressions by column name
    forwarded: list[str]  # columns that are passed on unchanged
    text_columns: Sequence[str] = ()  # the results of the last step that are not numbers


class QueryParts(NamedTuple):
    """The parts of the outermost SELECT."""

    with_clause: str
    row_alias: str  # the alias or struct that holds the input table's columns
    results: list[str]  # the SQL expression of each new column
    from_clause: str


def join_operands(
    operator: str, operands: Sequence[str], function: str = "", max_operands: int = _MAX_OPERANDS
) -> str:
    """Join `operands` with `operator`, in nested groups if there are more than `max_operands`.

    If `function` is given, each group of several operands is a call to it.
    """
    while len(operands) > max_operands:
        starts = range(0, len(operands), max_operands)
        groups = (operands[start : start + max_operands] for start in starts)
        operands = [f"{function * (len(group) > 1)}({operator.join(group)})" for group in groups]
    joined = operator.join(operands)
    return f"{function}({joined})" if function and len(operands) > 1 else joined


def format_membership(value: str, literals: Iterable[str], is_member: bool = True) -> str:
    """Return a predicate that `value` is one of `literals`, or is none of them."""
    first, *others = dict.fromkeys(literals)
    if not others:
        return f"{value} {'=' if is_member else '<>'} {first}"
    return f"{value} {'IN' if is_member else 'NOT IN'} ({', '.join([first, *others])})"


def format_lookup(index: str, choices: Iterable[str]) -> str:
    """Return a CASE that selects from `choices` by the zero-based expression `index`."""
    clauses = (f"WHEN {position} THEN {choice}" for position, choice in enumerate(choices))
    return f"CASE {index} {' '.join(clauses)} END"


def format_step(step: Step, step_index: int) -> str:
    """Return the SELECT of `step`. Step 0 has no FROM clause."""
    computed = [f"\n  {expression} AS {name}" for name, expression in step.computed.items()]
    from_clause = f"\nFROM step_{step_index - 1}" if step_index else ""
    return f"SELECT {', '.join(step.forwarded + computed)}{from_clause}"


def format_with_clause(selects: list[str]) -> str:
    """Return a WITH clause that names `selects` as `step_0`, `step_1` and so on."""
    definitions = (f"step_{index} AS ({select})" for index, select in enumerate(selects))
    return "WITH " + ",\n".join(definitions) + "\n"
