"""The section on the segments of a trunk, tree or rule list: their rows and their metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onetrunk.data.schema import Column, format_category
from onetrunk.evaluation.segments import segments
from onetrunk.model.fitted_model import FittedModel
from onetrunk.model.rendering.display_format import (
    format_percent,
    format_significant,
    format_weight,
)
from onetrunk.model.rendering.tree_view import (
    MAX_TARGETS,
    find_positive_class,
    format_class_fraction,
    get_target_colors,
    make_class_bar,
)
from onetrunk.reporting.blocks import MAX_TABLE_ROWS, Cell, Section, Table, format_truncation_note
from onetrunk.reporting.context import ReportContext
from onetrunk.utils.formatting import format_count

_LOW_FIDELITY = 0.8
_MAX_LEAVES = 20  # of a single tree or a rule list, which the structure section already lists

type _TableColumn = tuple[str, Sequence[str | Cell]]  # the header and the cells


def make_segment_section(context: ReportContext) -> Section | None:
    """List the largest segments; return None if the model has fewer than two."""
    model = context.model
    if not (model.trunk or model.tree or model.rules) or (model.trunk and model.trunk.root.is_leaf):
        return None
    frame = segments(
        context.estimator,
        context.X,
        context.y,
        sample_weight=context.sample_weight,
        folds=context.folds,
    )
    if len(frame) < 2:
        return None
    if model.printed_scorecard:  # Its trunk selects effects, and summarizes no predictions.
        frame = frame.drop(columns="fidelity", errors="ignore")
    limit = MAX_TABLE_ROWS if model.trunk else _MAX_LEAVES
    largest = frame.sort_values("rows", ascending=False, kind="stable").head(limit)
    text_columns = _make_text_columns(model, largest)
    is_partly_scored = not np.allclose(frame["rows"], frame["tested"])
    headers, cells = zip(
        *text_columns, *_make_metric_columns(largest, is_partly_scored), strict=True
    )
    intro = (
        f"The rows fall into {format_count(len(frame), 'segment')}, listed here from the largest. "
        "Predictions describe all of a segment's rows. Metrics come from "
        f"{context.method}, and are imprecise for segments with few rows."
    )
    note, warnings = format_truncation_note(len(frame), "segment", limit), []
    if "fidelity" in frame:
        note = (
            "Fidelity is how often the vote of all trees agrees with the trunk shown here. "
            f"▼ marks a fidelity under {_LOW_FIDELITY:.0%}.{note}"
        )
        warnings = _make_fidelity_warnings(frame)
    rows = list(zip(*cells, strict=True))
    table = Table(headers, rows, note=note, text_column_count=len(text_columns), style="cards")
    return Section("Segments", context.row_source, [intro, table], warnings=warnings)


def _make_text_columns(model: FittedModel, frame: pd.DataFrame) -> list[_TableColumn]:
    """Return the rule, the top columns below a trunk, and the prediction for each target."""
    columns: list[_TableColumn] = [
        ("Rule", [Cell(conditions=rule.split(" and ")) for rule in frame["rule"]])
    ]
    if model.trunk:
        columns.append(("Most important within it", frame["matters"].tolist()))
    schema, records = model.schema, frame.to_dict("records")
    default_header = "Trunk predicts" if model.trunk else "Prediction"
    positive = find_positive_class(model.decision_rule, model.tree)
    for target, suffix, colors in zip(
        schema.targets[:MAX_TARGETS], schema.suffixes, get_target_colors(model), strict=False
    ):
        cells = [
            _make_prediction_cell(record, target, suffix, colors, positive) for record in records
        ]
        columns.append((target.name if suffix else default_header, cells))
    return columns


def _make_metric_columns(frame: pd.DataFrame, is_partly_scored: bool) -> list[_TableColumn]:
    columns: list[_TableColumn] = [
        ("Segment", [f"#{number}" for number in frame.index]),
        ("Rows", list(map(format_weight, frame["rows"]))),
    ]
    if is_partly_scored:
        columns.append(("Tested", list(map(format_weight, frame["tested"]))))
    if "accuracy" in frame:
        columns.append(("Accuracy", list(map(format_percent, frame["accuracy"]))))
    if "rmse" in frame:
        columns.append(("RMSE", list(map(format_significant, frame["rmse"]))))
    if "fidelity" in frame:
        columns.append(("Fidelity", list(map(_make_fidelity_cell, frame["fidelity"]))))
    return columns


def _make_prediction_cell(
    record: Mapping[str, Any],
    target: Column,
    suffix: str,
    colors: dict[str, str],
    positive: int | None,
) -> Cell:
    """Show a segment's prediction and class fractions; for one of several targets, its metric."""
    prediction, caption = record[f"prediction{suffix}"], ""
    if not target.has_categories:
        if suffix:
            caption = f"RMSE {format_significant(record[f'rmse{suffix}'])}"
        return Cell(format_significant(prediction), caption=caption)
    fractions = np.array([record[f"share{suffix}_{name}"] for name in colors])
    label, bar = format_category(prediction), make_class_bar(colors, fractions)
    code = target.codes[label]
    if suffix:
        caption = f"{format_percent(record[f'accuracy{suffix}'])} accurate"
    elif positive is None and fractions[code] < fractions.max():
        majority_label = target.format_value(int(fractions.argmax()))
        caption = f"but {majority_label} {format_percent(fractions.max())}"
    fraction_text = format_class_fraction(target, code, fractions, positive)
    return Cell(f"{label} {fraction_text}", bar=bar, caption=caption)


def _make_fidelity_cell(fidelity: float) -> Cell:
    warning = "The trees often disagree with the trunk here" if fidelity < _LOW_FIDELITY else ""
    return Cell(format_percent(fidelity), warning=warning)


def _make_fidelity_warnings(frame: pd.DataFrame) -> list[str]:
    if (low_fidelity := frame[frame["fidelity"] < _LOW_FIDELITY]).empty:
        return []
    percent = format_percent(low_fidelity["rows"].sum() / frame["rows"].sum())
    return [
        f"The trees often disagree with the trunk in {len(low_fidelity):,} of its {len(frame):,} "
        f"segments, with {percent} of the rows. There, the trunk alone does not explain the "
        "prediction."
    ]
