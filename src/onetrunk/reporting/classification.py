"""The metrics sections of a single-target classifier: accuracy, cutoffs, ranking, calibration."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from onetrunk.evaluation.cross_validation import evaluate_classifier_folds
from onetrunk.evaluation.results import Evaluation
from onetrunk.model.rendering.display_format import (
    format_percent,
    format_rate,
    format_score,
    format_weight,
    quote_name,
)
from onetrunk.model.rendering.tree_view import get_target_colors
from onetrunk.plotting.charts import Axis, Line, render_line_chart
from onetrunk.reporting.blocks import (
    CHART_SIZE,
    MAX_TABLE_ROWS,
    Block,
    Cell,
    Figure,
    Row,
    Section,
    SideBySide,
    Table,
    Tile,
    format_truncation_note,
)
from onetrunk.reporting.context import ReportContext
from onetrunk.reporting.cutoffs import make_cutoff_section
from onetrunk.utils.svg_elements import MUTED_COLOR, PALETTE, Svg, get_color

_MAX_CURVES, _MAX_MATRIX_CLASSES, _MAX_ERROR_ROWS = 6, 24, 10
# Beyond either limit, the confusion matrix has class numbers as headers in place of names.
_MAX_NAMED_CLASSES, _MAX_HEADER_LENGTH = 5, 48
_CORRECT_COLOR, _ERROR_COLOR = PALETTE[0], PALETTE[5]
_DIAGONAL = Line([0, 1], [0, 1], is_reference=True)


def make_classification_sections(context: ReportContext) -> list[Section]:
    """Return the accuracy section; if several classes were scored, also cutoffs and ranking."""
    evaluation = evaluate_classifier_folds(
        context.folds, context.X, context.y, context.sample_weight, context.method
    )
    colors = {name: get_color(code) for code, name in enumerate(evaluation.classes)}
    if context.is_tabular:
        colors |= get_target_colors(context.model)[0]
    per_class = evaluation.per_class().assign(color=[colors[name] for name in evaluation.classes])
    sections = [_make_accuracy_section(context, evaluation, per_class)]
    if np.count_nonzero(per_class["rows"]) > 1:
        if evaluation.positive is not None and len(per_class) == 2:
            sections.append(make_cutoff_section(evaluation, context.row_source))
        sections.append(_make_ranking_section(context, evaluation, per_class))
    return sections


def _find_largest_classes(per_class: pd.DataFrame, limit: int) -> list[int]:
    """Return the sorted codes of the `limit` classes with the most rows."""
    return sorted(np.argsort(-per_class["rows"].to_numpy(), kind="stable")[:limit].tolist())


def _make_accuracy_section(
    context: ReportContext, evaluation: Evaluation, per_class: pd.DataFrame
) -> Section:
    metrics = evaluation.scores()
    accuracy, baseline = (format_percent(metrics[name], 1) for name in ("accuracy", "baseline"))
    kappa, log_loss, brier = (
        format_score(metrics[name]) for name in ("kappa", "log_loss", "brier")
    )
    intro = (
        f"{accuracy} of predictions are correct, on {context.method}. "
        f"Kappa is {kappa}, log loss {log_loss} and the Brier score {brier}."
    )
    finding = (
        f"On {context.scored_rows_text} its accuracy is {accuracy}. Always predicting "
        f"{quote_name(per_class['rows'].idxmax())} would have an accuracy of {baseline}."
    )
    tile = Tile("Accuracy", accuracy, f"against a baseline of {baseline}")
    section = Section("Accuracy", context.row_source, [intro], [finding], tiles=[tile])
    class_table, matrix = _make_class_table(per_class), _make_confusion_table(evaluation, per_class)
    if len(per_class) > _MAX_NAMED_CLASSES:
        error_table = _make_error_table(evaluation)
        tables = [class_table, error_table] if error_table.rows else [class_table]
        section.blocks += [SideBySide(tables), matrix]
    else:
        section.blocks.append(SideBySide([class_table, matrix]))
    if np.isfinite(auc := metrics["auc"]):
        section.tiles.append(Tile("AUC", format_score(auc), "0.5 is random, 1 is perfect"))
    if np.count_nonzero(per_class["rows"]) > 1:
        _add_log_loss_summary(section, metrics, evaluation.positive, per_class)
    # A cutoff trades accuracy for recall, and good probabilities of a rare class may not raise it.
    is_informative = _beats_base_rate(metrics)
    if (
        metrics["accuracy"] <= metrics["baseline"]
        and evaluation.cutoff is None
        and not is_informative
    ):
        section.warnings.append("It is no more accurate than always predicting the majority class.")
    _add_recall_summary(section, evaluation.positive, per_class)
    if "fidelity" in metrics and not context.model.printed_scorecard:
        fidelity = format_percent(metrics["fidelity"], 1)
        section.tiles.append(Tile("Fidelity", fidelity, "of predictions match the trunk"))
        section.findings.append(
            f"The trunk alone has an accuracy of {format_percent(metrics['trunk_accuracy'], 1)}, "
            f"and the vote agrees with it on {fidelity} of rows."
        )
    return section


def _beats_base_rate(metrics: dict[str, float]) -> bool:
    """Return whether the log loss is below the base rate's by more than rounding error."""
    return metrics["log_loss"] < metrics["baseline_log_loss"] - 1e-9


def _add_log_loss_summary(
    section: Section, metrics: dict[str, float], positive: int | None, per_class: pd.DataFrame
) -> None:
    """Add the log loss to `section`, beside that of always predicting the class frequencies."""
    log_loss, baseline = (
        format_score(metrics["log_loss"]),
        format_score(metrics["baseline_log_loss"]),
    )
    section.tiles.append(Tile("Log loss", log_loss, f"against {baseline} for the base rate"))
    constant = "the class frequencies"
    if positive is not None and len(per_class) == 2:
        rate = format_rate(per_class["rows"].iloc[positive] / per_class["rows"].sum())
        constant = f"the base rate of {quote_name(per_class.index[positive])}, {rate},"
    section.findings.append(
        f"Its log loss is {log_loss}. Always predicting {constant} would give {baseline}."
    )
    if not _beats_base_rate(metrics):
        section.warnings.append("By log loss, its probabilities are no better than the base rate.")


def _add_recall_summary(section: Section, positive: int | None, per_class: pd.DataFrame) -> None:
    """Add the recall of the class `positive` to `section`, or else the lowest recall."""
    if positive is not None and per_class["rows"].iloc[positive]:
        metrics = per_class.iloc[positive]
    else:
        metrics = per_class.loc[per_class["recall"].idxmin()]
    name, recall, precision = quote_name(metrics.name), metrics["recall"], metrics["precision"]
    section.tiles.append(Tile("Recall", format_percent(recall, 1), f"of {name}"))
    finding = f"It finds {format_percent(recall)} of the {name} rows"
    if positive is None:
        finding += ", its lowest recall for any class"
    elif np.isfinite(precision):
        finding += f", and {format_percent(precision)} of its {name} predictions are correct"
    section.findings.append(finding + ".")


def _make_class_table(per_class: pd.DataFrame) -> Table:
    rows: list[Row] = [
        [
            Cell(row.Index, swatch_color=row.color),
            format_weight(row.rows),
            format_percent(row.recall, 1),
            format_percent(row.precision, 1),
        ]
        for row in per_class.iloc[_find_largest_classes(per_class, MAX_TABLE_ROWS)].itertuples()
    ]
    note = (
        "Recall is the fraction of a class's rows that are predicted correctly. Precision is the "
        "fraction of the predictions of a class that are correct."
    )
    note += format_truncation_note(len(per_class), "class")
    return Table(["Class", "Rows", "Recall", "Precision"], rows, "By class", note)


def _make_confusion_table(evaluation: Evaluation, per_class: pd.DataFrame) -> Table:
    codes = _find_largest_classes(per_class, _MAX_MATRIX_CLASSES)
    matrix = evaluation.confusion().to_numpy()
    headers = names = [evaluation.classes[code] for code in codes]
    note = "Each row is an actual class and each column a predicted one"
    if len(names) > _MAX_NAMED_CLASSES or max(map(len, names)) * len(names) > _MAX_HEADER_LENGTH:
        headers = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{number}. {name}" for number, name in zip(headers, names, strict=True)]
        note += ", by number"
    note += ". Correct predictions are on the diagonal."
    note += format_truncation_note(len(per_class), "class", _MAX_MATRIX_CLASSES)

    def make_cell(true_code: int, predicted_code: int) -> Cell:
        if not (weight := matrix[true_code, predicted_code]):
            return Cell("·")
        color = _CORRECT_COLOR if true_code == predicted_code else _ERROR_COLOR
        alpha = round(20 + 110 * weight / matrix[true_code].sum())
        return Cell(format_weight(weight), background_color=f"{color}{alpha:02x}")

    rows: list[Row] = [
        [name, *(make_cell(true_code, predicted_code) for predicted_code in codes)]
        for name, true_code in zip(names, codes, strict=True)
    ]
    headers = ["Actual ↓  Predicted →", *headers]
    return Table(headers, rows, "Confusion matrix", note, style="matrix")


def _make_error_table(evaluation: Evaluation) -> Table:
    """List the largest off-diagonal entries, which are hard to find in a large confusion matrix."""
    matrix, classes = evaluation.confusion().to_numpy(), evaluation.classes
    entries = np.argwhere(matrix - np.diag(matrix.diagonal()))
    largest = np.argsort(-matrix[*entries.T], kind="stable")[:_MAX_ERROR_ROWS]
    rows = [
        [classes[row], classes[column], format_weight(matrix[row, column])]
        for row, column in entries[largest]
    ]
    return Table(["Actual", "Predicted", "Rows"], rows, "Most frequent errors", text_column_count=2)


def _make_fraction_axis(label: str) -> Axis:
    return Axis(label, (0, 1), ".0%")


def _make_ranking_section(
    context: ReportContext, evaluation: Evaluation, per_class: pd.DataFrame
) -> Section:
    """Plot the positive class, or else each of the largest classes against the rest."""
    has_rows, colors = per_class["rows"].to_numpy() > 0, per_class["color"].tolist()
    codes = [code for code in _find_largest_classes(per_class, _MAX_CURVES) if has_rows[code]]
    positive = evaluation.positive
    if positive is None or positive not in codes:
        note = format_truncation_note(int(has_rows.sum()), "class", _MAX_CURVES)
        calibration = _make_calibration_figure(evaluation, MUTED_COLOR)
        blocks: list[Block] = [
            f"Each curve is one class against the rest.{note}",
            _make_curve_figures(evaluation, {code: colors[code] for code in codes}, "a class"),
            SideBySide([calibration, _make_calibration_table(evaluation.calibration())]),
        ]
        return Section("Ranking", context.row_source, blocks)
    name, color = quote_name(evaluation.classes[positive]), colors[positive]
    deciles, calibration = evaluation.deciles(), _make_calibration_figure(evaluation, color)
    blocks = [
        f"How well the probabilities rank {name} rows above the others.",
        _make_curve_figures(evaluation, {positive: color}, name),
        SideBySide([calibration, _make_decile_table(deciles, name, color)]),
    ]
    finding = (
        f"The 20% of rows with the highest probability of {name} contain "
        f"{format_percent(deciles['gain'].iloc[1])} of all {name} rows."
    )
    return Section("Ranking", context.row_source, blocks, [finding])


def _make_curve_figures(evaluation: Evaluation, colors: dict[int, str], name: str) -> SideBySide:
    """Plot ROC, gains and lift for the class codes in `colors`, which the notes call `name`."""

    def render_curves(
        compute_curve: Callable[[int], pd.DataFrame], reference: Line, x_axis: Axis, y_axis: Axis
    ) -> Svg:
        lines = [reference]
        for code, color in colors.items():
            x, y = compute_curve(code).to_numpy().T
            lines.append(Line(x, y, evaluation.classes[code], color=color))
        return render_line_chart(lines, x_axis, y_axis, size=CHART_SIZE)

    def compute_lift_curve(code: int) -> pd.DataFrame:
        fractions = np.arange(1, 11) / 10
        lifts = evaluation.deciles(code)["gain"] / fractions
        return pd.DataFrame({"row_fraction": fractions, "lift": lifts})

    recall_axis = _make_fraction_axis("Recall")
    false_positive_axis = _make_fraction_axis("False positive rate")
    row_axis = _make_fraction_axis("Rows selected, most probable first")
    roc = render_curves(evaluation.roc, _DIAGONAL, false_positive_axis, recall_axis)
    gains = render_curves(evaluation.gains, _DIAGONAL, row_axis, recall_axis)
    no_lift = Line([0, 1], [1, 1], is_reference=True)
    lift = render_curves(compute_lift_curve, no_lift, row_axis, Axis("Lift"))
    return SideBySide(
        [
            Figure(roc, "ROC curve", f"How much of {name} is found, against other rows flagged."),
            Figure(gains, "Gains", f"How much of {name} is found, as more rows are selected."),
            Figure(lift, "Lift", "The ratio of that to random selection, which is dashed."),
        ]
    )


def _make_calibration_figure(evaluation: Evaluation, color: str) -> Figure:
    bins, positive = evaluation.calibration(), evaluation.positive
    chart = render_line_chart(
        [_DIAGONAL, Line(bins["predicted"], bins["observed"], color=color)],
        _make_fraction_axis("Predicted probability"),
        _make_fraction_axis("Observed frequency"),
        size=CHART_SIZE,
    )
    name = "its prediction" if positive is None else quote_name(evaluation.classes[positive])
    note = f"Below the diagonal, the model overestimates the probability of {name}."
    return Figure(chart, "Calibration", note)


def _make_calibration_table(bins: pd.DataFrame) -> Table:
    rows = [
        [row.Index.replace("-", " to "), format_weight(row.rows), format_percent(row.observed)]
        for row in bins.itertuples()
    ]
    return Table(["Probability", "Rows", "Observed"], rows, "Calibration by predicted probability")


def _make_decile_table(deciles: pd.DataFrame, class_name: str, color: str) -> Table:
    rows: list[Row] = [
        [
            f"{10 * row.Index - 10}–{10 * row.Index}%",
            f"{row.lift:.2f}×",
            Cell.from_fraction(format_percent(row.gain), row.gain, color),
        ]
        for row in deciles.itertuples()
    ]
    headers = ["Rows, most probable first", "Lift in this decile", "Cumulative gain"]
    return Table(headers, rows, f"Gain and lift for {class_name}, by decile")
