"""Assign the columns of a loaded table to inputs, targets and weights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from onetrunk.cli.dataset import data_checks
from onetrunk.cli.dataset.data_checks import ExclusionReason
from onetrunk.cli.dataset.summary import describe_inputs, describe_targets
from onetrunk.cli.dataset.types import Dataset, RequestedRoles
from onetrunk.data.targets import has_numeric_targets
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.column_names import ColumnNames
from onetrunk.io.read_table import LoadedTable
from onetrunk.utils.formatting import format_count, format_names, quote_value

_MAX_SPELLING_NOTES = 3


def create_training_dataset(loaded: LoadedTable, roles: RequestedRoles) -> Dataset:
    """Select the inputs and targets for fitting, and exclude identifiers and free text."""
    frame, reader = loaded.frame, loaded.reader
    file_name = reader.table.name
    names = ColumnNames(file_name, frame)
    weight = _find_weight_column(loaded, roles, names)
    reserved = {weight, *(names.find(name) for name in roles.split_columns)}
    kept = names.find_all(roles.kept_columns)
    candidates = [
        name
        for name in frame
        if name not in reserved
        and (name in kept or reader.fields[name].role in ("input", "target"))
    ]
    declared_targets = [name for name in candidates if reader.fields[name].role == "target"]
    targets = names.find_all(roles.targets) or declared_targets or candidates[-1:]
    # If a file declares several targets, those that are not selected are outcomes too, not inputs.
    outcomes = set(targets)
    if len(declared_targets) > 1:
        outcomes.update(name for name in declared_targets if name not in kept)
    candidates = [name for name in candidates if name not in outcomes]
    if not candidates:
        raise DataError(f"{file_name} has no input column besides {format_names(targets or frame)}")

    numeric_columns = set(reader.names.find_all(reader.options.numeric))
    explicit_columns = {*kept, *numeric_columns, *reader.names.find_all(reader.options.categorical)}
    exclusion_reasons = {
        name: data_checks.find_exclusion_reason(frame[name], reader.fields[name].is_unnamed)
        for name in candidates
        if name not in explicit_columns
    }
    inputs = [name for name in candidates if not exclusion_reasons.get(name)]
    if not inputs:
        raise DataError(
            f"every input column of {file_name} is an identifier or free text: "
            f"to use them anyway, pass {format_names(candidates)} to --keep"
        )
    dataset = _create_dataset(loaded, inputs, targets, weight, roles)
    for target in targets:
        if problem := _find_target_problem(dataset, target, target in explicit_columns):
            is_default_target = not (roles.targets or declared_targets)
            raise DataError(
                f"{file_name}: the target {quote_value(target)}"
                f"{', the last column,' if is_default_target else ''} {problem}"
            )
    is_regression = numeric_columns.issuperset(targets) or has_numeric_targets(dataset.y)

    notes = [*dataset.diagnostic_notes, *_describe_exclusions(exclusion_reasons)]
    assigned = {*reserved, *candidates, *targets}
    if ignored := [name for name in frame if name not in assigned]:
        notes.append(f"Ignored: {format_names(ignored)}.")
    checked_inputs = (name for name in inputs if name not in explicit_columns)
    if counters := [name for name in checked_inputs if data_checks.is_row_counter(frame[name])]:
        notes.append(
            f"{format_names(counters)} increases by 1 each row: --ignore it if it is a row number."
        )
    spelling_notes = (data_checks.describe_similar_categories(frame[n]) for n in inputs + targets)
    notes += [note for note in spelling_notes if note][:_MAX_SPELLING_NOTES]
    for target in targets:
        notes += data_checks.describe_target_leakage(
            dataset.X, dataset.frame[target], is_regression
        )
    target_note = describe_targets(dataset.y, is_regression, explicit_columns.issuperset(targets))
    identifiers = [n for n, why in exclusion_reasons.items() if why is ExclusionReason.IDENTIFIER]
    return replace(
        dataset,
        summary_notes=[describe_inputs(file_name, dataset.X), target_note],
        diagnostic_notes=notes,
        is_regression=is_regression,
        repeated_identifier=data_checks.find_repeated_identifier(dataset.frame[identifiers]),
    )


def create_test_dataset(loaded: LoadedTable, roles: RequestedRoles) -> Dataset:
    """Select the inputs and targets of the reader's schema, and give them the schema's names."""
    reader = loaded.reader
    weight = _find_weight_column(loaded, roles, ColumnNames(reader.table.name, loaded.frame))
    dataset = _create_dataset(loaded, list(reader.inputs), list(reader.targets), weight, roles)
    X, y = pd.DataFrame(dataset.X), dataset.y
    input_names = [column.name for column in reader.inputs.values()]
    target_names = [target.name for target in reader.targets.values()]
    y = y.set_axis(target_names, axis=1) if y.ndim > 1 else y.rename(target_names[0])
    return replace(dataset, X=X.set_axis(input_names, axis=1), y=y)


def _describe_exclusions(reasons: dict[str, ExclusionReason | None]) -> Iterator[str]:
    for reason in ExclusionReason:
        if names := [name for name in reasons if reasons[name] is reason]:
            yield f"Excluded as {reason}: {format_names(names)} (--keep uses a column anyway)."


def _find_weight_column(
    loaded: LoadedTable, roles: RequestedRoles, names: ColumnNames
) -> str | None:
    """Return the column of `--weight`, or else the weight column that the file declares."""
    if roles.weight:
        return names.find(roles.weight)
    if roles.has_count_weights:
        raise ParameterError("--counts requires --weight to name the column")
    return next(iter(loaded.find_columns_with_roles("weight")), None)


def _create_dataset(
    loaded: LoadedTable,
    inputs: list[str],
    targets: list[str],
    weight: str | None,
    roles: RequestedRoles,
) -> Dataset:
    """Return the named columns of the rows that have a value for at least one target."""
    loaded.mask_missing_classes(targets)
    frame, table = loaded.frame, loaded.reader.table
    notes = [*table.notes, *loaded.warnings]
    is_labeled = frame[targets].notna().any(axis=1).to_numpy()
    if not is_labeled.any():
        raise DataError(f"{table.name}: no row has a value for {format_names(targets)}")
    if not is_labeled.all():
        notes.append(
            f"Excluded {format_count((~is_labeled).sum(), 'row')} without a target value "
            f"(the first is {table.unit} {loaded.line_numbers[is_labeled.argmin()]})."
        )
        frame = frame[is_labeled].reset_index(drop=True)
        loaded = loaded._replace(frame=frame, line_numbers=loaded.line_numbers[is_labeled])
    if weight in targets:
        raise ParameterError(f"{quote_value(weight)} cannot be both a target and the weight")
    sample_weight = None
    # Weights that a file declares are counts.
    has_count_weights = weight is not None and (roles.has_count_weights or not roles.weight)
    if weight is not None:
        sample_weight = _read_weights(loaded, weight)
        scaling = f"as counts of {sample_weight.sum():,.10g} cases"
        if not has_count_weights:
            sample_weight, scaling = sample_weight / sample_weight.mean(), "scaled to a mean of 1"
        notes.append(f"Rows are weighted by {quote_value(weight)}, {scaling}.")
    y = pd.DataFrame({name: _restore_integer_dtype(frame[name]) for name in targets})
    names = ColumnNames(table.name, frame)
    full_frame = frame.copy(deep=False)
    for name in roles.split_columns:
        full_frame[name] = frame[names.find(name)]
    y = y if len(targets) > 1 else y[targets[0]]
    return Dataset(
        frame[inputs],
        y,
        sample_weight,
        full_frame,
        diagnostic_notes=notes,
        has_count_weights=has_count_weights,
    )


def _restore_integer_dtype(target: pd.Series) -> pd.Series:
    """Convert a target to int64 if it was read as float only because it had missing values."""
    is_integral = target.dtype.kind == "f" and ((target % 1 == 0) & (target.abs() < 2**53)).all()
    return target.astype(np.int64) if is_integral else target


def _read_weights(loaded: LoadedTable, name: str) -> np.ndarray:
    """Return the column `name` as floats, which must be finite, non-negative and not all zero."""
    column = loaded.frame[name]
    values = column if column.dtype.kind in "if" else column.astype(str)
    weights = pd.to_numeric(values, errors="coerce").to_numpy(np.float64)
    if (is_invalid := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(is_invalid.argmax())
        value = "missing" if pd.isna(column.iloc[row]) else quote_value(column.iloc[row])
        raise loaded.make_error(
            row, f"the weight {quote_value(name)} is {value}, but must be a non-negative number"
        )
    if not weights.any():
        raise DataError(f"{loaded.reader.table.name}: every weight in {quote_value(name)} is zero")
    return weights


def _find_target_problem(dataset: Dataset, name: str, has_explicit_type: bool) -> str | None:
    """Return why the column `name` cannot be predicted, and the remedy; or None if it can."""
    values, remedy = dataset.frame[name], "select another column with --target"
    if values.dtype.kind == "M":
        return f"holds dates: {remedy}"
    if dataset.y.ndim > 1:
        return None
    has_weight = slice(None) if dataset.sample_weight is None else dataset.sample_weight > 0
    if len(distinct_values := dataset.y[has_weight].unique()) == 1:
        return (
            f"has only one class, {quote_value(distinct_values[0])}, "
            f"so there is nothing to learn: add rows of another class, or {remedy}"
        )
    is_inferred_text = values.dtype == "category" and not has_explicit_type
    if is_inferred_text and data_checks.is_mostly_unique(values):
        return (
            f"has {len(distinct_values):,} classes in {len(values):,} rows: "
            f"{remedy}, or pass this one to --categorical"
        )
    return None
