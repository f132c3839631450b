"""The metrics section of a regressor or a multi-target classifier."""

import numpy as np
import pandas as pd

from onetrunk.evaluation.multitarget import evaluate_target_folds
from onetrunk.evaluation.multitarget_predictions import MultiTargetPredictions
from onetrunk.model.rendering.display_format import (
    format_percent,
    format_score,
    format_significant,
    join_quoted_names,
)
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

_MAX_CHARTS = 6


def make_target_section(context: ReportContext) -> Section:
    """Compare each target's metrics with a baseline that predicts its majority class or mean."""
    evaluation = evaluate_target_folds(
        context.folds, context.X, context.y, context.sample_weight, context.method
    )
    predictions, baseline = evaluation.predictions.values()
    metrics = predictions.compute_target_metrics().join(
        baseline.compute_target_metrics().add_prefix("baseline_")
    )
    if "accuracy" in metrics:
        section = _make_accuracy_section(context, predictions, baseline, metrics)
        is_no_better = metrics["accuracy"] <= metrics["baseline_accuracy"]
    elif (quantile := predictions.by_target[0].quantile) is not None:
        section = _make_quantile_section(context, quantile, metrics.iloc[0])
        is_no_better = metrics["pinball_loss"] >= metrics["baseline_pinball_loss"]
    else:
        section = _make_regression_section(context, predictions, metrics)
        is_no_better = metrics["rmse"] >= metrics["baseline_rmse"]
    if is_no_better.any():
        names = join_quoted_names(metrics.index[is_no_better], 4)
        section.warnings.append(f"It does no better than the baseline for {names}.")
    return section


def _make_accuracy_section(
    context: ReportContext,
    predictions: MultiTargetPredictions,
    baseline: MultiTargetPredictions,
    metrics: pd.DataFrame,
) -> Section:
    mean_accuracy = format_percent(predictions.compute_mean_accuracy(), 1)
    global_accuracy = format_percent(predictions.compute_global_accuracy(), 1)
    mean_baseline = format_percent(baseline.compute_mean_accuracy(), 1)
    global_baseline = format_percent(baseline.compute_global_accuracy(), 1)
    rows: list[Row] = [
        [
            row.Index,
            Cell.from_fraction(format_percent(row.accuracy, 1), row.accuracy),
            format_percent(row.baseline_accuracy, 1),
            format_score(row.log_loss),
        ]
        for row in metrics.head(MAX_TABLE_ROWS).itertuples()
    ]
    headers = ["Target", "Accuracy", "Baseline", "Log loss"]
    table = Table(headers, rows, note=format_truncation_note(len(metrics), "target"))
    intro = f"Metrics on {context.method}. The baseline predicts each target's majority class."
    finding = (
        f"On {context.scored_rows_text}, {mean_accuracy} of its predictions are correct, against "
        f"{mean_baseline} for always predicting the majority class. Every target is correct on "
        f"{global_accuracy} of rows."
    )
    tiles = [
        Tile("Accuracy", mean_accuracy, f"against a baseline of {mean_baseline}"),
        Tile("All targets correct", global_accuracy, f"against a baseline of {global_baseline}"),
    ]
    return Section("Accuracy", context.row_source, [intro, table], [finding], tiles=tiles)


def _make_regression_section(
    context: ReportContext, predictions: MultiTargetPredictions, metrics: pd.DataFrame
) -> Section:
    intro = (
        f"Metrics on {context.method}. The mean absolute error (MAE) and the root mean squared "
        "error (RMSE) are in the target's units. The baseline always predicts the target's mean."
    )
    r2, target_count = metrics["r2"].mean(), len(metrics)
    finding = (
        f"On {context.scored_rows_text} it explains {format_percent(max(r2, 0))} of the variance"
    )
    tiles = [Tile("R²", format_score(r2), "0 is the mean, 1 is perfect")]
    chart_indices = range(min(target_count, _MAX_CHARTS))
    charts = [_make_decile_figure(predictions, index) for index in chart_indices]
    blocks: list[Block] = [intro]
    if target_count > 1:
        finding += ", on average over the targets."
        blocks += [_make_regression_table(metrics), SideBySide(charts)]
    else:
        texts = metrics.iloc[0].map(format_significant)
        errors = [
            [name.upper(), texts[name], texts[f"baseline_{name}"]] for name in ("mae", "rmse")
        ]
        finding += (
            f". Its mean absolute error is {texts['mae']}, and always predicting the mean would "
            f"give {texts['baseline_mae']}."
        )
        tiles += [Tile(name, error, f"against {base} for the mean") for name, error, base in errors]
        rows = [*errors, ["R²", *map(format_score, metrics[["r2", "baseline_r2"]].iloc[0])]]
        table = Table(["Metric", "Model", "Baseline"], rows, "Against the mean")
        blocks.append(SideBySide([*charts, table]))
    return Section("Accuracy", context.row_source, blocks, [finding], tiles=tiles)


def _make_quantile_section(context: ReportContext, quantile: float, metrics: pd.Series) -> Section:
    loss, baseline = map(format_significant, metrics[["pinball_loss", "baseline_pinball_loss"]])
    coverage = format_percent(metrics["quantile_coverage"], 1)
    finding = (
        f"It predicts the {quantile:g} quantile. On {context.scored_rows_text}, {coverage} of the "
        "values are at or below the prediction."
    )
    details = (
        f"On {context.method}, the pinball loss is {loss}. Always predicting the {quantile:g} "
        f"quantile of the target would give {baseline}."
    )
    tiles = [
        Tile("Pinball loss", loss, f"against {baseline} for a constant"),
        Tile("Coverage", coverage, f"{100 * quantile:g}% is ideal"),
    ]
    return Section("Accuracy", context.row_source, [finding, details], [finding], tiles=tiles)


def _make_regression_table(metrics: pd.DataFrame) -> Table:
    rows: list[Row] = [
        [
            row.Index,
            Cell.from_fraction(format_score(row.r2), row.r2),
            *map(format_significant, (row.mae, row.baseline_mae, row.rmse, row.baseline_rmse)),
        ]
        for row in metrics.head(MAX_TABLE_ROWS).itertuples()
    ]
    headers = ["Target", "R²", "MAE", "Baseline MAE", "RMSE", "Baseline RMSE"]
    return Table(headers, rows, note=format_truncation_note(len(metrics), "target"))


def _make_decile_figure(predictions: MultiTargetPredictions, target_index: int) -> Figure:
    """Plot actual against predicted values as decile means, so as to expose no single row."""
    y_pred, y_true = (
        predictions.y_pred[:, target_index],
        predictions.targets.values[:, target_index],
    )
    weights = predictions.targets.value_weights[:, target_index]
    scored_rows = np.flatnonzero(weights)
    ranked_rows = scored_rows[np.argsort(y_pred[scored_rows], kind="stable")]
    deciles = [rows for rows in np.array_split(ranked_rows, 10) if len(rows)]
    predicted_means, true_means = (
        [np.average(values[rows], weights=weights[rows]) for rows in deciles]
        for values in (y_pred, y_true)
    )
    diagonal = Line(predicted_means, predicted_means, is_reference=True)
    lines = [diagonal, Line(predicted_means, true_means)]
    chart = render_line_chart(lines, Axis("Predicted"), Axis("Actual"), size=CHART_SIZE)
    note = "The means of each decile of the rows, ranked by prediction."
    return Figure(chart, predictions.targets.columns[target_index].name, note)
