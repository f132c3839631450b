"""The text of the conditions on a path."""

from onetrunk.data.schema import Column
from onetrunk.model.conditions import Condition, format_conditions


def test_disjunction_is_parenthesized_only_within_a_conjunction():
    first = Condition(0, Column("a"), ">", 0, or_missing=True)
    second = Condition(1, Column("b"), "<=", 7)
    assert format_conditions([first]) == "a > 0 or missing"
    assert format_conditions([first, second]) == "(a > 0 or missing) and b <= 7"
    assert format_conditions([second, first]) == "b <= 7 and (a > 0 or missing)"
