"""Convert the `data` and `learners` arguments of an experiment to named datasets and estimators."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_regressor

from onetrunk.data.targets import has_numeric_targets
from onetrunk.estimators.base import TabularEstimator
from onetrunk.estimators.registry import LEARNERS, create_estimator, get_learner_tags
from onetrunk.estimators.weka_options import from_weka_options
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.experiments.fold_task import ExperimentDataset
from onetrunk.io.read_table import read_table
from onetrunk.utils.param_validation import validate_parameters

_TABLE_SUFFIXES = (".arff", ".csv", ".tsv", ".tab", ".dat", ".data", ".xlsx", ".parquet")


def index_by_name[T](pairs: Iterable[tuple[Any, T]], kind: str) -> dict[str, T]:
    """Return the values by unique single-line name. `kind` is their plural noun, for errors."""
    by_name: dict[str, T] = {}
    for key, value in pairs:
        if (name := " ".join(str(key).split())) in by_name:
            raise ParameterError(f"two {kind} are named {name!r}")
        by_name[name] = value
    if not by_name:
        raise ParameterError(f"the experiment has no {kind}")
    return by_name


def find_table_paths(sources: Iterable[Any], output: Any = None) -> dict[str, str]:
    """Return the files in `sources` by stem. A directory gives its tables, except `output`."""
    paths: list[Path] = []
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            raise ParameterError(
                "data must be paths, or tables by name, as in {'credit': (X, y)}; "
                f"got a {type(source).__name__}"
            )
        if not Path(source).is_dir():
            paths.append(Path(source))
        elif directory_paths := _list_table_files(Path(source), output):
            paths += directory_paths
        else:
            raise DataError(f"{source} has no file that ends in {', '.join(_TABLE_SUFFIXES)}")
    stems = [path.stem for path in paths]
    names = (path.stem if stems.count(path.stem) == 1 else path for path in paths)
    return index_by_name(zip(names, map(str, paths), strict=True), "tables")


def load_inputs(
    data: Any, learners: Any, output: Any, seed: int, fold_count: int
) -> tuple[dict[str, ExperimentDataset], dict[str, Any]]:
    """Return the datasets, and unfitted clones of `learners`, by name.

    Each unset `random_state` becomes `seed`. Learner names select regressors if the estimator
    objects are all regressors; or, without such objects, if the targets are numbers and every name
    has a regressor.
    """
    if isinstance(learners, Mapping):
        by_name = index_by_name(learners.items(), "learners")
    else:
        values = learners if isinstance(learners, list | tuple) else [learners]
        by_name = index_by_name(((learner, learner) for learner in values), "learners")
    if isinstance(data, Mapping):
        sources = index_by_name(data.items(), "tables")
    else:
        sources = find_table_paths(data if isinstance(data, list | tuple) else [data], output)
    tables = _convert_values(sources, _load_table)
    if all(map(_has_regressor, by_name.values())):
        is_regression = _infer_regression(tables)
    else:
        is_regression = _is_regression_task(by_name.values())
    estimators = _convert_values(by_name, lambda item: _make_estimator(item, seed, is_regression))

    def create_dataset(table: Sequence[Any]) -> ExperimentDataset:
        dataset = ExperimentDataset(*table, is_regression=is_regression)
        dataset.make_test_folds(fold_count, seed)  # too few rows raise before any fit starts
        return dataset

    return _convert_values(tables, create_dataset), estimators


def _has_regressor(learner: Any) -> bool:
    """Return whether `learner` is the name of a learner that supports regression."""
    is_name = isinstance(learner, str) and learner in LEARNERS
    return is_name and get_learner_tags(learner).supports_regression


def _infer_regression(tables: Mapping[str, Sequence[Any]]) -> bool:
    """Return whether the targets of `tables` are numbers. Raise if only some are."""
    is_numeric = _convert_values(tables, lambda table: has_numeric_targets(table[1]))
    name_by_type = {flag: name for name, flag in is_numeric.items()}
    if len(name_by_type) > 1:
        raise DataError(
            f"the target of {name_by_type[True]} is a number and that of {name_by_type[False]} has "
            "classes: run them separately, or pass estimator objects as learners"
        )
    return True in name_by_type


def _is_regression_task(learners: Iterable[Any]) -> bool:
    """Return whether `learners` has at least one estimator object, and all such are regressors."""
    estimators = [learner for learner in learners if not isinstance(learner, str)]
    return bool(estimators) and all(
        isinstance(estimator, BaseEstimator) and is_regressor(estimator) for estimator in estimators
    )


def create_estimator_from_text(text: str, *, is_regression: bool = False) -> Any:
    """Return the estimator for a learner name, such as "c45", or for a Weka option string."""
    if text.islower() and " " not in text:
        return create_estimator(text, is_regression=is_regression)
    if is_regression:
        raise ParameterError(f"the Weka classifier {text!r} does not support regression")
    return from_weka_options(text)


def compute_estimator_digest(estimator: Any) -> str:
    """Return a hash of the class and of the parameters that affect the fitted model."""
    ignored = dict.fromkeys(_find_parameters(estimator, "n_jobs", "verbose"))
    return joblib.hash(clone(estimator).set_params(**ignored))


def _list_table_files(directory: Path, output: Any) -> list[Path]:
    return sorted(
        path
        for path in directory.iterdir()
        if path.suffix.lower() in _TABLE_SUFFIXES
        and not path.name.startswith((".", "~$"))
        and not (output and path.resolve() == Path(output).resolve())
    )


def _convert_values[T](by_name: Mapping[str, Any], convert: Callable[[Any], T]) -> dict[str, T]:
    """Apply `convert` to each value, and prefix its errors with the value's name."""
    converted = {}
    for name, value in by_name.items():
        try:
            converted[name] = convert(value)
        except (DataError, ParameterError) as error:
            has_name = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", str(error))
            raise error if has_name else type(error)(f"{name}: {error}") from None
    return converted


def _load_table(table: Any) -> Sequence[Any]:
    """Return `X`, `y` and optionally the sample weights."""
    if isinstance(table, str | os.PathLike):
        table = read_table(table)
    if isinstance(table, pd.DataFrame) and table.shape[1] > 1:
        weight_name = table.attrs.get("weights")
        excluded = [name for name in (weight_name, *table.attrs.get("meta", ())) if name in table]
        target, *other_targets = table.attrs.get("targets") or [table.columns.drop(excluded)[-1]]
        if other_targets:
            raise DataError("an experiment needs one target, and the table declares several")
        table = table.drop(columns=[target, *excluded]), table[target], table.get(weight_name)
    if not (isinstance(table, tuple | list) and len(table) in (2, 3)):
        raise ParameterError(
            "a table must be a path, a pandas frame, (X, y) or (X, y, sample_weight); "
            f"got a {type(table).__name__}"
        )
    return table


def _make_estimator(learner: Any, seed: int, is_regression: bool) -> Any:
    if isinstance(learner, str):
        learner = create_estimator_from_text(learner, is_regression=is_regression)
    has_methods = hasattr(learner, "get_params") and hasattr(learner, "predict")
    if isinstance(learner, type) or not has_methods:
        raise ParameterError(
            f"learners must be estimator instances, names or Weka options; got {learner!r}"
        )
    estimator = clone(learner)
    if isinstance(estimator, TabularEstimator):
        validate_parameters(estimator)
    seeds = _find_parameters(estimator, "random_state")
    return estimator.set_params(**{name: seed for name, value in seeds.items() if value is None})


def _find_parameters(estimator: Any, *names: str) -> dict[str, Any]:
    """Return the parameters `names` of `estimator` and of its nested estimators."""
    parameters = estimator.get_params()
    return {key: value for key, value in parameters.items() if key.rpartition("__")[2] in names}
