"""Options that select and configure estimators."""

import argparse
from collections.abc import Iterable
from typing import TYPE_CHECKING

from onetrunk.cli.console import is_interactive, register_compilation_notice
from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.parameters import add_parameter_options, apply_parameter_options
from onetrunk.estimators.registry import (
    DEFAULT_LEARNER,
    LEARNERS,
    LearnerTags,
    create_estimator,
    get_learner_tags,
)
from onetrunk.exceptions import DataError, ParameterError
from onetrunk.utils.formatting import format_names

if TYPE_CHECKING:
    from onetrunk.estimators.base import BaseTreeEstimator

_DEFAULT_MULTI_TARGET_LEARNER = "clustering-tree"


def _parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to {2**32 - 1}, not {text!r}")
    return int(text)


def _parse_job_count(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a non-zero integer, not {text!r}")
    return int(text)


def add_jobs_option(parser: argparse.ArgumentParser) -> None:
    """Add `--jobs`."""
    parser.add_argument(
        "--jobs", type=_parse_job_count, default=-1, help="number of threads (default: all cores)"
    )


def add_learner_options(
    parser: argparse.ArgumentParser, allow_multiple: bool = False, default: str = DEFAULT_LEARNER
) -> None:
    """Add the options of the estimator. With `allow_multiple`, `--learner` and `--weka` repeat."""
    action = "append" if allow_multiple else "store"
    parser.add_argument(
        "--learner",
        choices=LEARNERS,
        type=str.lower,
        metavar="NAME",
        action=action,
        help=f"{', '.join(LEARNERS)} (default: {default})",
    )
    parser.add_argument(
        "--weka",
        dest="learner",
        metavar="OPTIONS",
        action=action,
        help='a learner in Weka\'s syntax, such as "J48 -C 0.1 -M 5"',
    )
    parser.add_argument("--seed", type=_parse_seed, default=0, help="the random seed (default: 0)")
    add_jobs_option(parser)
    add_parameter_options(parser)
    parser.set_defaults(default_learner=default)


def get_learner_names(options: argparse.Namespace) -> list[str]:
    """Return the values of `--learner` and `--weka`, in command-line order."""
    return [options.learner] if isinstance(options.learner, str) else options.learner or []


def resolve_learner_names(options: argparse.Namespace, dataset: Dataset) -> list[str]:
    """Return the values of `--learner` and `--weka`, or else the default learner for `dataset`."""
    default = DEFAULT_LEARNER if dataset.is_regression else options.default_learner
    if dataset.y.ndim > 1:
        default = _DEFAULT_MULTI_TARGET_LEARNER
    return get_learner_names(options) or [default]


def resolve_learner_tags(name: str) -> LearnerTags:
    """Return the tags of a `--learner` name, or those of a plain classifier for Weka options."""
    return get_learner_tags(name) if name in LEARNERS else LearnerTags()


def validate_target_support(learner_names: Iterable[str], dataset: Dataset) -> None:
    """Raise `DataError` if `dataset` has a numeric target and a learner has no regressor."""
    for name in learner_names:
        if dataset.is_regression and not resolve_learner_tags(name).supports_regression:
            target = dataset.y if dataset.y.ndim == 1 else dataset.y.iloc[:, 0]
            regression_names = [n for n in LEARNERS if get_learner_tags(n).supports_regression]
            raise DataError(
                f"{name} requires classes, but the target {target.name!r} is continuous "
                f"({target.nunique():,} distinct numbers): use --learner "
                f"{format_names(regression_names, conjunction='or', quote=str)}, "
                "select another column with --target, or pass this one to --categorical"
            )


def _create_with_defaults(
    name: str, options: argparse.Namespace, is_regression: bool
) -> BaseTreeEstimator:
    from onetrunk.estimators.weka_options import from_weka_options

    if name in LEARNERS:
        estimator = create_estimator(name, is_regression=is_regression, random_state=options.seed)
        if "restore_priors" in estimator.get_params():
            estimator.set_params(restore_priors=True)
    else:
        estimator = from_weka_options(name)
    return estimator.set_params(n_jobs=options.jobs, verbose=int(is_interactive()))


def create_estimators(
    options: argparse.Namespace, dataset: Dataset
) -> dict[str, BaseTreeEstimator]:
    """Return the estimators that `options` select for `dataset`, by learner name."""
    register_compilation_notice()
    names = resolve_learner_names(options, dataset)
    validate_target_support(names, dataset)
    estimators = {
        name: _create_with_defaults(name, options, dataset.is_regression) for name in names
    }
    apply_parameter_options(estimators, options, [dataset])
    return estimators


def create_single_estimator(options: argparse.Namespace, dataset: Dataset) -> BaseTreeEstimator:
    """Return the estimator of a command that takes one learner. It must support every target."""
    [(name, estimator)] = create_estimators(options, dataset).items()
    if dataset.y.ndim > 1 and not resolve_learner_tags(name).supports_multi_target:
        raise ParameterError(
            f"{name} predicts one target: select it with --target, "
            f"or use --learner {_DEFAULT_MULTI_TARGET_LEARNER}"
        )
    return estimator


def load_estimator(options: argparse.Namespace) -> BaseTreeEstimator:
    """Load the command's model file, with `--jobs` threads and no progress output."""
    from onetrunk.estimators.persistence import load

    register_compilation_notice()
    return load(options.model).set_params(n_jobs=options.jobs, verbose=0)
