"""Build the data frames that `explain` and `contributions` return."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from onetrunk.data.schema import Column, Schema, format_category
from onetrunk.engine.prediction.path_contributions import (
    PathContributions,
    find_largest_contributions,
)
from onetrunk.exceptions import ParameterError
from onetrunk.explain.explainers import Explainer
from onetrunk.explain.reasons import format_feature_values, format_reasons, join_texts
from onetrunk.explain.segment_assignment import SegmentAssignment
from onetrunk.utils.typing import Array

_BASE_COLUMN_NAME = "(base)"


class _ContributionSummary(NamedTuple):
    """The part of `PathContributions` that `explain` reports."""

    top_features: Array  # rows x targets x top
    top_contributions: Array  # rows x targets x top
    agreement_counts: Array  # rows x targets: the trees that predict the explained class
    missing_bits: Array  # rows x bytes: a bit per feature whose missing value took all branches


def decode_labels(target: Column, codes: Array) -> ExtensionArray:
    """Convert class indices in declared order to class labels."""
    return pd.Series(target.categories).array.take(codes)


def _take_strings(strings: Sequence[str], indices: Array) -> ExtensionArray:
    """Return `strings` at `indices`, with a missing value where the index is `NONE`."""
    return pd.array(strings, dtype="str").take(indices, allow_fill=True)


def make_explanation_frame(explainer: Explainer, top: int) -> pd.DataFrame:
    """Return the result of `TabularEstimator.explain`, with a default index."""
    schema, predictions, outputs = explainer.schema, explainer.predictions, explainer.effect_outputs

    def summarize_batch(batch: PathContributions) -> _ContributionSummary:
        return _ContributionSummary(
            *find_largest_contributions(batch.contributions, top),
            batch.agreement_counts,
            np.packbits(batch.missing_mask, axis=1),
        )

    batches = explainer.map_contributions(np.arange(len(outputs)), outputs, summarize_batch)
    summary = _ContributionSummary(*map(np.concatenate, zip(*batches, strict=True)))
    agreement = explainer.compute_agreement(summary.agreement_counts)
    columns, detail_columns, reasons = dict[str, Any](), dict[str, Any](), []
    for index, (target, suffix) in enumerate(zip(schema.targets, schema.suffixes, strict=True)):
        columns[f"prediction{suffix}"] = predictions.values[:, index]
        if target.has_categories:
            codes = predictions.outputs[:, index] - schema.output_slices[index].start
            columns[f"prediction{suffix}"] = decode_labels(target, codes)
            columns[f"probability{suffix}"] = predictions.values[:, index]
            if agreement is not None:
                detail_columns[f"agreement{suffix}"] = agreement[:, index]
        features, effects = summary.top_features[:, index], summary.top_contributions[:, index]
        values = format_feature_values(explainer.X_encoded, features, schema)
        for rank in range(top):
            rank_values = values.take(np.arange(rank, len(values), top))
            detail_columns |= {
                f"column_{rank + 1}{suffix}": _take_strings(schema.names, features[:, rank]),
                f"value_{rank + 1}{suffix}": pd.array(rank_values, dtype="str"),
                f"effect_{rank + 1}{suffix}": effects[:, rank],
            }
        if unit := explainer.reason_unit:
            reasons.append(
                format_reasons(features, values, effects, outputs[:, index], schema, unit)
            )
    assignment = explainer.assign_segments()
    paths = _take_strings(assignment.paths, assignment.codes)
    columns["reason"] = (
        pd.array(join_texts(reasons, " | "), dtype="str") if reasons else paths.copy()
    )
    columns |= {"segment": assignment.segments[assignment.codes], "path": paths}
    detail_columns["note"] = _format_notes(assignment, summary.missing_bits, schema)
    return pd.DataFrame(columns | detail_columns, copy=False)


def sum_over_targets(magnitudes: Array) -> Array:
    """Reduce rows x targets x features to rows x features.

    Several targets are normalized first, so that they have equal weight whatever their units.
    """
    if magnitudes.shape[1] == 1:
        return magnitudes[:, 0]
    totals = magnitudes.sum(axis=2, keepdims=True)
    return (magnitudes / np.where(totals > 0, totals, 1)).sum(axis=1)


def _format_notes(
    assignment: SegmentAssignment, missing_bits: Array, schema: Schema
) -> ExtensionArray:
    """Return each row's segment note, preceded by the features in its `missing_bits`, if any.

    Each distinct combination of segment and features is formatted once.
    """
    rows, names = np.flatnonzero(missing_bits.any(axis=1)), np.array(schema.names, object)
    keys = np.column_stack([assignment.codes[rows, None].view(np.uint8), missing_bits[rows]])
    _, first_indices, key_indices = np.unique(
        keys.view(f"V{keys.shape[1]}"), return_index=True, return_inverse=True
    )
    notes, note_indices = list(assignment.notes), assignment.codes.copy()
    note_indices[rows] = len(notes) + key_indices.ravel()
    first_rows = rows[first_indices]
    masks = np.unpackbits(missing_bits[first_rows], axis=1, count=len(names)).astype(bool)
    for mask, code in zip(masks, assignment.codes[first_rows].tolist(), strict=True):
        note = f"a missing value in {', '.join(names[mask])} sent the row down several branches"
        notes.append(f"{note}; {notes[code]}" if notes[code] else note)
    return _take_strings(notes, note_indices)


def make_contribution_frame(explainer: Explainer, label: object) -> pd.DataFrame:
    """Return the result of `TabularEstimator.contributions`, with a default index."""
    schema, output_indices = explainer.schema, explainer.default_outputs.copy()
    for target_index, output_index in _resolve_label(explainer, label).items():
        output_indices[:, target_index] = output_index
    contributions = explainer.compute_contributions(np.arange(len(output_indices)), output_indices)
    base_values = explainer.base_values[output_indices][:, :, None]
    values = np.concatenate([base_values, contributions], axis=2)
    names = pd.Index([_BASE_COLUMN_NAME, *schema.names])
    if len(schema.targets) > 1:
        names = pd.MultiIndex.from_product([[target.name for target in schema.targets], names])
    return pd.DataFrame(values.reshape(len(values), len(names)), columns=names, copy=False)


def _resolve_label(explainer: Explainer, label: object) -> dict[int, int]:
    """Map the index of each target that `label` applies to onto the output index of its class."""
    if label is None:
        return {}
    schema, decision_rule, output_indices = explainer.schema, explainer.decision_rule, {}
    target_indices = {target.name: index for index, target in enumerate(schema.targets)}
    labels = label if isinstance(label, dict) else dict.fromkeys(target_indices, label)
    for name, target_label in labels.items():
        if (index := target_indices.get(str(name))) is None:
            raise ParameterError(f"label has the key {name!r}, which is not a target")
        code = schema.targets[index].codes.get(format_category(target_label))
        if code is None or (decision_rule and code not in decision_rule.present_classes):
            raise ParameterError(f"label {target_label!r} is not a class of {name!r}")
        output_indices[index] = schema.output_slices[index].start + code
    return output_indices
