"""Score a saved model on a test file, or learners on held-out rows of a table.

examples:
  onetrunk evaluate credit.onetrunk test.csv
  onetrunk evaluate credit.csv --learner boosting --folds 10
  onetrunk evaluate visits.csv --by-group patient --learner c45 --learner trunk-forest
"""

import argparse
from typing import TYPE_CHECKING, Any

from onetrunk.cli.console import add_json_option, print_json, print_notice
from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.estimator import add_learner_options, create_estimators, load_estimator
from onetrunk.cli.options.parameters import find_parameter_options
from onetrunk.cli.options.series import read_test_series
from onetrunk.cli.options.split import (
    add_dataset_options,
    create_splits,
    has_split_options,
    read_training_dataset,
)
from onetrunk.cli.options.table import read_test_table
from onetrunk.exceptions import ParameterError

if TYPE_CHECKING:
    from onetrunk.estimators.base import BaseTreeEstimator


def _parse_target_weights(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a list such as 5,2,1, not {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", help="a model file saved by train; without one, learners are fitted"
    )
    parser.add_argument("table", help="a file with target values, or - for standard input")
    parser.add_argument(
        "--target-weights",
        type=_parse_target_weights,
        metavar="LIST",
        help="the weight of each target in the overall score",
    )
    add_json_option(parser)
    add_learner_options(parser, allow_multiple=True)
    add_dataset_options(parser)


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.evaluation.cross_validation import evaluate
    from onetrunk.evaluation.multitarget import evaluate_targets

    if options.model:
        estimator, dataset = _load_estimator_and_test_set(options)
        estimators, splits = {"model": estimator}, None
    else:
        dataset = read_training_dataset(options.table, options)
        estimators, splits = create_estimators(options, dataset), create_splits(dataset, options)
    for note in dataset.notes:
        print_notice(note)
    X, y = dataset.X, dataset.y
    keywords: dict[str, Any] = {"cv": splits, "sample_weight": dataset.sample_weight}
    if len(estimators) > 1 or y.ndim > 1 or options.target_weights:
        evaluation = evaluate_targets(
            estimators, X, y, target_weights=options.target_weights, **keywords
        )
    else:
        evaluation = evaluate(next(iter(estimators.values())), X, y, **keywords)
    if options.json:
        print_json(evaluation.to_dict())
    else:
        print(evaluation)


def _load_estimator_and_test_set(options: argparse.Namespace) -> tuple[BaseTreeEstimator, Dataset]:
    from onetrunk.estimators.base import TabularEstimator

    if options.learner or find_parameter_options(options) or has_split_options(options):
        raise ParameterError(
            "a saved model is scored without refitting: to select a learner, its parameters or "
            f"held-out rows, omit the model file {options.model}"
        )
    estimator = load_estimator(options)
    if isinstance(estimator, TabularEstimator):
        return estimator, read_test_table(options.table, options, estimator.model_.schema)
    return estimator, read_test_series(options.table, options, estimator)
