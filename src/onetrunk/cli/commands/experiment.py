"""Cross-validate several learners on many tables, and compare them.

examples:
  onetrunk experiment a.arff b.csv --learner c45 --learner pctbagging --repeats 10 -o results.csv
  onetrunk experiment tables/ --weka "J48 -C 0.1" --weka "J48 -U" --metric auc
  onetrunk experiment tables/ --study examples/pctbagging-study.toml -o study.csv

A second run with the same -o resumes the experiment: it runs only the missing fits.
The exit code is 1 if a fit failed.
"""

import argparse
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from onetrunk.cli.console import is_interactive, print_notice, register_compilation_notice
from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.comparison import (
    add_comparison_options,
    get_plot_paths,
    resolve_metric,
    write_comparison,
)
from onetrunk.cli.options.dask import add_scheduler_option, use_cluster
from onetrunk.cli.options.estimator import (
    add_learner_options,
    get_learner_names,
    resolve_learner_tags,
    validate_target_support,
)
from onetrunk.cli.options.output_paths import validate_output_paths
from onetrunk.cli.options.parameters import apply_parameter_options
from onetrunk.cli.options.table import add_table_options, read_training_table
from onetrunk.estimators.registry import DEFAULT_LEARNER
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.utils.formatting import format_names

if TYPE_CHECKING:
    from onetrunk.estimators.base import BaseTreeEstimator
    from onetrunk.experiments.study_config import EstimatorSpec, StudyConfig

EXIT_FIT_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", metavar="table", help="files, or directories of files")
    parser.add_argument("-o", "--output", metavar="CSV", help="the results file, one row per fit")
    parser.add_argument("--overwrite", action="store_true", help="discard the existing results")
    parser.add_argument("--study", metavar="TOML", help="a file of learners and parameter grids")
    parser.add_argument("--folds", type=int, help="folds of each cross-validation (default: 10)")
    parser.add_argument("--repeats", type=int, help="cross-validations of each table (default: 1)")
    add_learner_options(parser, allow_multiple=True)
    add_scheduler_option(parser)
    add_comparison_options(parser)
    add_table_options(parser)


def run_command(options: argparse.Namespace) -> int:
    from onetrunk.experiments.inputs import find_table_paths
    from onetrunk.experiments.runner import experiment
    from onetrunk.experiments.study_config import StudyConfig, read_study

    study = read_study(options.study) if options.study else StudyConfig()
    paths = find_table_paths(options.tables or study.tables, options.output)
    output_paths = [options.output, *get_plot_paths(options)]
    validate_output_paths(output_paths, [options.study, options.trunk, *paths.values()])
    specs = _collect_estimator_specs(study, options)
    datasets = _read_tables(paths, options)
    estimators = _create_estimators(specs, options, list(datasets.values()))
    options.baseline = options.baseline or study.baseline
    is_regression = any(dataset.is_regression for dataset in datasets.values())
    metric = resolve_metric(options, is_regression)
    _validate_comparison_options(options, list(estimators), metric, is_regression)
    register_compilation_notice()
    with use_cluster(options.scheduler):
        results = experiment(
            {name: (data.X, data.y, data.sample_weight) for name, data in datasets.items()},
            estimators,
            folds=study.folds if options.folds is None else options.folds,
            repeats=study.repeats if options.repeats is None else options.repeats,
            output=options.output,
            overwrite=options.overwrite,
            random_state=options.seed,
            n_jobs=options.jobs,
            verbose=is_interactive(),
        )
    failures = results.dropna(subset="error")
    for (table, learner), errors in failures.groupby(["data", "learner"], sort=False)["error"]:
        print_notice(f"{learner} failed on {len(errors)} of the folds of {table}: {errors.iloc[0]}")
    try:
        write_comparison(results, metric, options)
    except DataError as error:  # the failures may leave too few results to compare
        if failures.empty:
            raise
        print_notice(str(error))
    return 0 if failures.empty else EXIT_FIT_FAILED


def _validate_comparison_options(
    options: argparse.Namespace, learner_names: list[str], metric: str, is_regression: bool
) -> None:
    """Raise, before any fit, the errors that the comparison would raise after all of them."""
    from onetrunk.experiments.comparison import select_baseline, validate_alpha
    from onetrunk.experiments.fold_task import get_metric_names
    from onetrunk.experiments.result_columns import TIME_COLUMNS

    select_baseline(options.baseline, learner_names)
    validate_alpha(options.alpha)
    metric_names = [*get_metric_names(is_regression), *TIME_COLUMNS]
    if metric not in metric_names and not re.match("[A-Z][a-z]", metric):
        raise ParameterError(
            f"--metric must be {', '.join(metric_names)} or a measure such as NumLeaves, "
            f"not {metric!r}"
        )


def _read_tables(paths: Mapping[str, str], options: argparse.Namespace) -> dict[str, Dataset]:
    """Return the datasets by table name. Their targets are all numbers or all classes."""
    datasets = {name: _read_single_target_table(path, options) for name, path in paths.items()}
    name_by_type = {dataset.is_regression: name for name, dataset in datasets.items()}
    if len(name_by_type) > 1:
        raise DataError(
            f"the target of {name_by_type[True]} is a number and that of {name_by_type[False]} has "
            "classes: run them separately, or set the type with --numeric or --categorical"
        )
    target_names = format_names(dict.fromkeys(dataset.y.name for dataset in datasets.values()))
    if True in name_by_type:
        print_notice(f"Predicting {target_names} as a number.")
    elif not options.target:
        print_notice(f"Predicting {target_names}; --target selects another column.")
    return datasets


def _read_single_target_table(path: str, options: argparse.Namespace) -> Dataset:
    dataset = read_training_table(path, options)
    if dataset.y.ndim > 1:
        raise DataError(
            f"{path} has several targets, but an experiment requires one: select it with --target"
        )
    for note in dataset.diagnostic_notes:
        print_notice(note if note.startswith(path) else f"{path}: {note}")
    return dataset


def _collect_estimator_specs(
    study: StudyConfig, options: argparse.Namespace
) -> list[EstimatorSpec]:
    """Return the study's learners, then the command line's."""
    from onetrunk.experiments.study_config import EstimatorSpec

    names = get_learner_names(options) or ([] if study.learners else [DEFAULT_LEARNER])
    specs = [*study.learners, *(EstimatorSpec(name, name, {}) for name in names)]
    for spec in specs:
        if resolve_learner_tags(spec.learner).is_time_series:
            raise ParameterError(
                f"{spec.learner} requires time series, which this command does not read: "
                "use onetrunk.experiment() in Python"
            )
    return specs


def _create_estimators(
    specs: list[EstimatorSpec], options: argparse.Namespace, datasets: list[Dataset]
) -> dict[str, BaseTreeEstimator]:
    """Return the estimators by name. The parameters of a spec override the command line's."""
    from onetrunk.experiments.inputs import create_estimator_from_text, index_by_name

    validate_target_support((spec.learner for spec in specs), datasets[0])
    create = partial(create_estimator_from_text, is_regression=datasets[0].is_regression)
    estimators = index_by_name(((spec.name, create(spec.learner)) for spec in specs), "learners")
    apply_parameter_options(estimators, options, datasets)
    for spec, estimator in zip(specs, estimators.values(), strict=True):
        if unknown_names := spec.parameters.keys() - estimator.get_params().keys():
            raise ParameterError(
                f"{options.study}: {spec.learner} has no parameter {min(unknown_names)!r}"
            )
        estimator.set_params(**spec.parameters)
    return estimators
