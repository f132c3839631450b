"""The section on what other cutoffs would give, for two classes."""

from onetrunk.evaluation.results import Evaluation
from onetrunk.model.rendering.display_format import format_percent, format_rate, quote_name
from onetrunk.reporting.blocks import Row, RowSource, Section, Table

_DEFAULT_CUTOFF = 0.5
_ROUND_CUTOFFS = (0.9, 0.8, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_MAX_ODDS_RATIO = 4  # of a listed cutoff to the base rate, except between it and the default
_LOW_RECALL = 0.5  # below it, the summary says what a cutoff at the base rate would give


def make_cutoff_section(evaluation: Evaluation, row_source: RowSource) -> Section:
    """Tabulate cutoffs for the positive class. Both classes must have rows."""
    assert evaluation.positive is not None
    name = quote_name(evaluation.classes[evaluation.positive])
    at_base_rate = evaluation.cutoff_scores()
    base_rate = at_base_rate["base_rate"]
    current = _DEFAULT_CUTOFF if evaluation.cutoff is None else evaluation.cutoff
    labels = [(cutoff, "") for cutoff in _select_round_cutoffs(base_rate)]
    labels += [(base_rate, " (base rate)"), (current, " (in use)")]
    # Of the cutoffs with the same text, the last is kept.
    cutoffs = {f"{cutoff:.3g}": (cutoff, f"{cutoff:.3g}{label}") for cutoff, label in labels}
    rows: list[Row] = []
    for cutoff, text in sorted(cutoffs.values(), reverse=True):
        scores = evaluation.cutoff_scores(cutoff)
        flagged, recall, precision = (
            format_percent(scores[key], 1) for key in ("flagged", "recall", "precision")
        )
        cost_ratio = f"{1 / cutoff - 1:.3g}" if cutoff else "∞"
        rows.append([text, cost_ratio, flagged, recall, precision])
    intro = (
        f"A row is flagged as {name} if its probability of {name} reaches the cutoff. The cost "
        f"ratio is the cost of missing one {name} row, in false alarms, at which that cutoff is "
        "optimal. To change the cutoff, set the parameter cutoff or cost_ratio."
    )
    table = Table(["Cutoff", "Cost ratio", "Rows flagged", "Recall", "Precision"], rows)
    section = Section("Cutoffs", row_source, [intro, table])
    recall = evaluation.per_class()["recall"].iloc[evaluation.positive]
    if evaluation.cutoff is None and recall < min(_LOW_RECALL, at_base_rate["recall"]):
        section.findings.append(
            f"A cutoff of {base_rate:.3g}, the base rate, would flag "
            f"{format_rate(at_base_rate['flagged'])} of all rows and find "
            f"{format_rate(at_base_rate['recall'])} of the {name} rows, with a precision of "
            f"{format_rate(at_base_rate['precision'])}."
        )
    return section


def _select_round_cutoffs(base_rate: float) -> list[float]:
    """Return the round cutoffs from the default to a little beyond `base_rate`."""
    odds = base_rate / (1 - base_rate)
    low, high = min(odds / _MAX_ODDS_RATIO, 1), max(odds * _MAX_ODDS_RATIO, 1)
    return [cutoff for cutoff in _ROUND_CUTOFFS if low <= cutoff / (1 - cutoff) <= high]
