"""A scorecard as SQL steps: each score is one flat sum, with a CASE for each term."""

from collections.abc import Callable, Mapping
from itertools import islice

from onetrunk.export.scorecard_ir import ScorecardIR
from onetrunk.export.sql.steps import StepBuilder
from onetrunk.model.scorecard.card import Scorecard
from onetrunk.model.scorecard.predicates import format_converted_predicate
from onetrunk.sql.dialect import Dialect
from onetrunk.sql.syntax import Step, join_operands

_MAX_FLAT_TERMS = 500  # databases limit the depth of an expression to 1,000


def build_scorecard_steps(ir: ScorecardIR, dialect: Dialect) -> list[Step]:
    """Return the steps from the table `t` to the results, followed by any points."""
    card, builder = ir.card, StepBuilder(ir.schema, dialect)
    names = builder.add_named_inputs(ir.used_features)
    predicates = format_predicates(card, names, dialect)
    totals = format_totals(card, predicates, dialect)
    points = {}
    if card.point_scale:
        points["points"] = _format_sum(card.points_card, 0, predicates, lambda n: f"{n:z.0f}")
    builder.add_step(points | totals)
    builder.carried_columns = [*points]
    add_linked_results(builder, ir, [*totals])
    return builder.steps


def format_predicates(card: Scorecard, names: Mapping[int, str], dialect: Dialect) -> list[str]:
    """Return the predicate of each line, over the converted columns `names`."""
    return [format_converted_predicate(line.conditions, names, dialect) for line in card.lines]


def format_totals(card: Scorecard, predicates: list[str], dialect: Dialect) -> dict[str, str]:
    """Return the expression of each raw score, by its column name."""
    return {
        f"total{output}": _format_sum(card, output, predicates, dialect.format_double)
        for output in range(len(card.intercept))
    }


def add_linked_results(builder: StepBuilder, ir: ScorecardIR, totals: list[str]) -> None:
    """Apply the inverse link to the columns of `format_totals`, and add the results."""
    card = ir.card
    columns = [builder.score_columns[code] for code in card.classes] or builder.score_columns
    builder.score_columns = columns
    match card.link:
        case "softmax":
            builder.add_softmax(totals)
        case "logit":
            builder.add_scores(["1 / (1 + exp(total0))", "1 / (1 + exp(-total0))"])
        case link:
            builder.add_scores(["exp(total0)" if link == "log" else "total0"])
    builder.add_results(ir.output_specs)


def _format_sum(
    card: Scorecard, output: int, predicates: list[str], format_score: Callable[[float], str]
) -> str:
    """`predicates` has an entry for each of `card.lines`."""
    operands = [format_score(float(card.intercept[output]))]
    clauses = (
        f"\n      WHEN {predicate} THEN {format_score(float(line.scores[output]))}"
        for line, predicate in zip(card.lines, predicates, strict=True)
    )
    operands += [f"CASE{''.join(islice(clauses, len(t.lines)))} ELSE 0 END" for t in card.terms]
    return join_operands("\n    + ", operands, max_operands=_MAX_FLAT_TERMS)
