"""Options that set the parameters of estimators: `--set`, and flags for the most common ones."""

import argparse
import ast
import difflib
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from onetrunk.cli.dataset.types import Dataset
from onetrunk.cli.options.column_controls import (
    PARAMETER_BY_COLUMN_OPTION,
    add_column_controls,
    resolve_column_controls,
)
from onetrunk.estimators.registry import find_learners_with_parameter
from onetrunk.exceptions import ParameterError
from onetrunk.utils.formatting import format_names, format_option

if TYPE_CHECKING:
    from onetrunk.estimators.base import BaseTreeEstimator

# The metavar and the help of each flag that has its parameter's name.
_SHAPE_FLAGS = {
    "max_lines": ("N", "the most lines on the scorecard"),
    "max_interactions": ("N", "the most interaction terms on the scorecard"),
    "trunk_size": ("N", "the most splits in the trunk"),
    "trunk": ("FILE", "a trunk of your own, written as a trunk is printed"),
    "loss": (
        "NAME",
        "for a numeric target: auto (the default), squared_error, poisson or gamma; "
        "for trunk-boosting, also quantile",
    ),
    "quantile": ("Q", "for trunk-boosting: predict this quantile of the target, such as 0.9"),
}
_DECISION_FLAGS = {
    "positive_class": ("CLASS", "the class whose risk is scored (default: the rarer)"),
    "cutoff": ("P", "predict the positive class from this probability up"),
    "cost_ratio": ("R", "the cost of a false negative divided by that of a false positive"),
}
_VALUE_FLAGS = (*_SHAPE_FLAGS, *_DECISION_FLAGS)
_PARAMETER_BY_OPTION = {name: name for name in _VALUE_FLAGS} | PARAMETER_BY_COLUMN_OPTION

_KEYWORD_VALUES = {"true": True, "false": False, "none": None}
_STRING_PARAMETERS = ("positive_class",)  # never parsed: a class may be named None, or 007


def add_parameter_options(parser: argparse.ArgumentParser) -> None:
    """Add `--set` and the flags of single parameters."""
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="any parameter of the learner, such as base_points=500; may be repeated",
    )
    shape = parser.add_argument_group("the shape of the model")
    add_column_controls(shape)
    decision = parser.add_argument_group("the decision between two classes")
    for group, flags in ((shape, _SHAPE_FLAGS), (decision, _DECISION_FLAGS)):
        for name, (metavar, help_text) in flags.items():
            group.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=help_text)


def find_parameter_options(options: argparse.Namespace) -> dict[str, str]:
    """Return, by the name of each parameter that `options` set, the option that sets it."""
    option_by_parameter = {
        parameter: format_option(name)
        for name, parameter in _PARAMETER_BY_OPTION.items()
        if getattr(options, name) is not None
    }
    for name in parse_assignments(options.set):
        if name in option_by_parameter:
            raise ParameterError(f"{option_by_parameter[name]} and --set {name} conflict: omit one")
        option_by_parameter[name] = f"--set {name}"
    return option_by_parameter


def apply_parameter_options(
    estimators: Mapping[str, BaseTreeEstimator],
    options: argparse.Namespace,
    datasets: Iterable[Dataset],
) -> None:
    """Set each parameter in `options` on the estimators that have it. At least one must.

    `estimators` is by learner name. The options must mean the same in all of `datasets`.
    """
    valid_names = {name for estimator in estimators.values() for name in estimator.get_params()}
    for name, option in find_parameter_options(options).items():
        if name not in valid_names:
            raise _make_unknown_parameter_error(name, option, estimators, valid_names)
    parameters = parse_assignments(options.set) | _parse_flags(options)
    if "quantile" in parameters and parameters.setdefault("loss", "quantile") != "quantile":
        raise ParameterError(f"--quantile requires --loss quantile, not {parameters['loss']!r}")
    if parameters.get("loss") == "quantile" and "quantile" not in valid_names:
        raise _make_unknown_parameter_error("quantile", "--loss quantile", estimators, valid_names)
    datasets = list(datasets)
    controls, *others = (resolve_column_controls(options, dataset) for dataset in datasets)
    for name, value in controls.items():
        if name not in parameters and any(other.get(name) != value for other in others):
            raise ParameterError(f"{name} differs between the tables: run them separately")
    if any(dataset.has_count_weights for dataset in datasets):
        controls["weights_are_counts"] = True
    parameters = controls | parameters
    for estimator in estimators.values():
        supported_names = parameters.keys() & estimator.get_params().keys()
        estimator.set_params(**{name: parameters[name] for name in supported_names})


def _make_unknown_parameter_error(
    name: str, option: str, estimators: Mapping[str, BaseTreeEstimator], valid_names: set[str]
) -> ParameterError:
    from sklearn.base import is_regressor

    is_regression = any(map(is_regressor, estimators.values()))
    learners = format_names(estimators, conjunction="or", quote=str)
    if others := find_learners_with_parameter(name, is_regression):
        choices = format_names(others, len(others), conjunction="or", quote=str)
        return ParameterError(f"{option} does not apply to {learners}: use --learner {choices}")
    if others := find_learners_with_parameter(name, not is_regression):
        choices = format_names(others, len(others), conjunction="or", quote=str)
        expected, actual = ("classes", "a number") if is_regression else ("a number", "classes")
        return ParameterError(
            f"{option} is for predicting {expected} (with {choices}), "
            f"but the target is read as {actual}"
        )
    hint = f"choose from {', '.join(sorted(valid_names))}"
    if close_matches := difflib.get_close_matches(name, valid_names, 1):
        hint = f"did you mean {close_matches[0]}?"
    return ParameterError(f"--set: {name!r} is not a parameter of {learners}; {hint}")


def _parse_flags(options: argparse.Namespace) -> dict[str, Any]:
    return {
        name: _read_text_file(text) if name == "trunk" else _parse_value(name, text)
        for name in _VALUE_FLAGS
        if (text := getattr(options, name)) is not None
    }


def _read_text_file(path: str) -> str:
    from onetrunk.io.input_stream import LineReader, open_bytes

    with open_bytes(path) as file:
        return "".join(LineReader(path, file, None))


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `NAME=VALUE` strings."""
    parameters = {}
    for assignment in assignments:
        name, separator, text = (part.strip() for part in assignment.partition("="))
        if not separator:
            raise ParameterError(f"--set expects NAME=VALUE, not {assignment!r}")
        name = name.replace("-", "_")
        parameters[name] = _parse_value(name, text)
    return parameters


def _parse_value(name: str, text: str) -> object:
    """Parse the value of the parameter `name`. Text that is not a Python literal stays a string."""
    if name in _STRING_PARAMETERS:
        return text
    if text.lower() in _KEYWORD_VALUES:
        return _KEYWORD_VALUES[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError:
        return text
