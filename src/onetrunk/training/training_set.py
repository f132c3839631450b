"""Prepare the input of a fit: select the training rows, encode them, and rank them for C4.5."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from onetrunk.data.encoding import as_tabular, encode_table, infer_columns, take_rows
from onetrunk.data.schema import Schema
from onetrunk.data.targets import ClassTarget, EncodedTargets
from onetrunk.engine.exact.ranked_dataset import RankedDataset, rank_dataset
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.training.categories import compute_min_category_rows, pool_rare_categories
from onetrunk.utils.typing import Array


@dataclass(frozen=True)
class EncodedDataset[T: EncodedTargets]:
    """The validated training rows, in the form that every fitting algorithm starts from."""

    schema: Schema
    X_encoded: Array  # training rows x features
    targets: T
    has_string_names: bool  # False for a frame whose column labels are not all strings


@dataclass(frozen=True)
class TrainingSet(EncodedDataset[ClassTarget]):
    """An encoded dataset with the ranks that the C4.5 kernels read."""

    ranked_dataset: RankedDataset


def encode_dataset[T: EncodedTargets](
    X: Any, targets: T, categorical_features: Any
) -> EncodedDataset[T]:
    """Infer the schema from the training rows of `X`, and encode them. Other rows are ignored."""
    X = as_tabular(X)
    targets.check_alignment(X)
    if len(targets.row_indices) < targets.input_row_count:
        X = take_rows(X, targets.row_indices)
    is_frame = isinstance(X, pd.DataFrame)
    schema = Schema(infer_columns(X, categorical_features), targets.columns, is_frame)
    has_string_names = not is_frame or X.columns.inferred_type == "string"
    return EncodedDataset(schema, encode_table(X, schema), targets, has_string_names)


def pool_dataset[T: EncodedTargets](
    dataset: EncodedDataset[T], trunk_text: str = ""
) -> EncodedDataset[T]:
    """Return `dataset` with its rare categories as "other", except those in `trunk_text`."""
    min_rows = compute_min_category_rows(len(dataset.X_encoded))
    schema, X_encoded = pool_rare_categories(
        dataset.schema, dataset.X_encoded, None, trunk_text, min_rows
    )
    return replace(dataset, schema=schema, X_encoded=X_encoded)


def prepare_training_set(
    X: Any,
    target: ClassTarget,
    categorical_features: Any,
    workers: WorkerPool,
    should_pool: bool = False,
    trunk_text: str = "",
) -> TrainingSet:
    """Encode the training rows of `X`, apply `pool_dataset` if `should_pool`, and rank them."""
    dataset = encode_dataset(X, target, categorical_features)
    if should_pool:
        dataset = pool_dataset(dataset, trunk_text)
    ranked_dataset = rank_dataset(
        dataset.X_encoded,
        dataset.schema.category_counts,
        target.labels,
        len(target.column.categories),
        target.weights.sum(),
        workers,
    )
    return TrainingSet(**vars(dataset), ranked_dataset=ranked_dataset)
