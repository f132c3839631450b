"""Convert a Weka option string to the equivalent estimator."""

import math
import shlex
from typing import Any

from onetrunk.estimators.base import TabularEstimator
from onetrunk.estimators.registry import create_estimator
from onetrunk.exceptions import ParameterError
from onetrunk.training.trunk.selection import PRIORITIES  # indexed by Weka's -PCTB-PC value
from onetrunk.utils.param_validation import validate_parameters

type _Parameters = dict[str, Any]

_J48_MIN_GAP = 1e-5


class _OptionParser:
    """The tokens after a Weka class name. Popping an option removes it; the rest are unknown."""

    def __init__(self, class_name: str, tokens: list[str]) -> None:
        end = tokens.index("--") if "--" in tokens else len(tokens)
        self.class_name, self.tokens = class_name, tokens[:end]
        self.base_tokens = tokens[end + 1 :]  # the options of an ensemble's base classifier

    def make_error(self, message: str) -> ParameterError:
        return ParameterError(f"{self.class_name}: {message}")

    def _pop_tokens(self, flag: str, token_count: int) -> list[str]:
        if self.tokens.count(flag) > 1:
            raise self.make_error(f"{flag} is given more than once")
        if flag not in self.tokens:
            return []
        start = self.tokens.index(flag)
        tokens = self.tokens[start : start + token_count]
        del self.tokens[start : start + token_count]
        if len(tokens) < token_count:
            raise self.make_error(f"{flag} requires a value")
        return tokens

    def pop_flag(self, flag: str) -> bool:
        return bool(self._pop_tokens(flag, 1))

    def pop_string(self, flag: str, default: str) -> str:
        return (self._pop_tokens(flag, 2) or [default])[-1]

    def pop_float(self, flag: str, default: float) -> float:
        text = self.pop_string(flag, str(default))
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.make_error(f"{flag} must be a number; got {text!r}")
        return value

    def pop_integer(self, flag: str, default: int) -> int:
        if (value := self.pop_float(flag, default)) % 1:
            raise self.make_error(f"{flag} must be an integer; got {value}")
        return int(value)

    def ignore_options(self, flags: str = "", numeric_options: str = "") -> None:
        """Pop space-separated options that affect Weka's execution or output, but not the model."""
        for flag in flags.split():
            self.pop_flag(flag)
        for flag in numeric_options.split():
            self.pop_float(flag, 0)

    def reject_unknown_options(self) -> None:
        """Raise `ParameterError` if any option remains but those of every Weka classifier."""
        self.ignore_options(
            "-output-debug-info -do-not-check-capabilities", "-batch-size -num-decimal-places"
        )
        if unknown_tokens := self.tokens + self.base_tokens:
            raise self.make_error(f"unknown option {unknown_tokens[0]}")


def _parse_j48(parser: _OptionParser) -> _Parameters:
    parser.ignore_options("-L")
    use_midpoint = parser.pop_flag("-doNotMakeSplitPointActualValue")
    parameters = {
        "confidence": parser.pop_float("-C", 0.25),
        "min_samples_leaf": parser.pop_integer("-M", 2),
        "pruning": None if parser.pop_flag("-U") else "error_based",
        "collapse": not parser.pop_flag("-O"),
        "subtree_raising": not parser.pop_flag("-S"),
        "laplace": parser.pop_flag("-A"),
        "mdl_correction": not parser.pop_flag("-J"),
        "binary_splits": parser.pop_flag("-B"),
        "thresholds": "midpoint" if use_midpoint else "observed",
        "random_state": parser.pop_integer("-Q", 1),
        "min_gap": _J48_MIN_GAP,
        "missing": "spread",
    }
    fold_count = parser.pop_integer("-N", 3)
    if not parser.pop_flag("-R"):
        if fold_count != 3:
            raise parser.make_error("-N requires -R")
        return parameters
    if parameters["pruning"] is None or parameters["confidence"] != 0.25:
        raise parser.make_error("-R cannot be combined with -U or -C")
    if fold_count < 2:
        raise parser.make_error(f"-N must be at least 2; got {fold_count}")
    return parameters | {"pruning": "reduced_error", "validation_fraction": 1 / fold_count}


def _parse_consolidated(parser: _OptionParser) -> _Parameters:
    if parser.pop_flag("-RM-C"):
        resample_count = {"n_estimators": None, "coverage": parser.pop_float("-RM-N", 99) / 100}
    else:
        resample_count = {"n_estimators": parser.pop_integer("-RM-N", 5)}
    size, mix = parser.pop_float("-RM-B", -2), parser.pop_float("-RM-D", 50)
    resampling = {
        "replace": parser.pop_flag("-RM-R"),
        "sample_size": {-1.0: "minority", -2.0: "max"}.get(size, size / 100),
        "class_mix": {-1.0: "free", -2.0: "stratified", 50.0: "balanced"}.get(mix, mix / 100),
    }
    return _parse_j48(parser) | resample_count | resampling


def _parse_partially_consolidated(parser: _OptionParser) -> _Parameters:
    parser.ignore_options("-PCTB-P", "-PCTB-V")
    if (priority := parser.pop_integer("-PCTB-PC", 3)) not in range(len(PRIORITIES)):
        raise parser.make_error(f"-PCTB-PC must be from 0 to {len(PRIORITIES) - 1}; got {priority}")
    if parser.pop_flag("-PCTB-BP"):
        trunk_size = parser.pop_float("-PCTB-C", 20) / 100
    else:
        trunk_size = parser.pop_integer("-PCTB-C", 20)
    return _parse_consolidated(parser) | {
        "trunk_size": trunk_size,
        "priority": PRIORITIES[priority],
        "search": "hill_climbing" if parser.pop_flag("-PCTB-HC") else "best_first",
        "prune_trunk": not parser.pop_flag("-PCTB-CU"),
        "collapse_trunk": parser.pop_flag("-PCTB-CC"),
        "preserve_trunk": not parser.pop_flag("-PCTB-WP"),
    }


def _parse_j48_ensemble(parser: _OptionParser) -> _Parameters:
    class_name, tokens = _tokenize_options(parser.pop_string("-W", ""))
    if _strip_package(class_name) != "J48":
        raise parser.make_error(
            "the base classifier must be J48: pass -W weka.classifiers.trees.J48"
        )
    base_parser, parser.base_tokens = _OptionParser("J48", tokens + parser.base_tokens), []
    parameters = _parse_j48(base_parser)
    base_parser.reject_unknown_options()
    return parameters | {
        "n_estimators": parser.pop_integer("-I", 10),
        "random_state": parser.pop_integer("-S", 1),
    }


def _parse_bagging(parser: _OptionParser) -> _Parameters:
    parser.ignore_options("-O -print -represent-copies-using-weights", "-num-slots")
    parser.ignore_options("-store-out-of-bag-predictions -output-out-of-bag-complexity-statistics")
    return _parse_j48_ensemble(parser) | {"sample_size": parser.pop_float("-P", 100) / 100}


def _parse_boosting(parser: _OptionParser) -> _Parameters:
    if parser.pop_flag("-Q"):
        raise parser.make_error("-Q (resampling) is not supported: each round reweights the rows")
    if (percentage := parser.pop_float("-P", 100)) != 100:
        raise parser.make_error(
            f"-P must be 100, since every round uses all rows; got {percentage:g}"
        )
    return _parse_j48_ensemble(parser) | {"algorithm": "freund"}


# By Weka class: the learner name, and the function that parses the options.
_WEKA_CLASSES = {
    "J48": ("c45", _parse_j48),
    "J48Consolidated": ("consolidated", _parse_consolidated),
    "J48PartiallyConsolidated": ("pctbagging", _parse_partially_consolidated),
    "Bagging": ("bagging", _parse_bagging),
    "AdaBoostM1": ("boosting", _parse_boosting),
}


def _tokenize_options(text: str) -> tuple[str, list[str]]:
    """Return the class name that starts `text` ("" if it is blank), and the remaining tokens."""
    try:
        class_name, *tokens = shlex.split(text) or [""]
    except ValueError as error:
        raise ParameterError(f"cannot parse the Weka options {text!r}: {error}") from None
    return class_name, tokens


def _strip_package(qualified_name: str) -> str:
    return qualified_name.rpartition(".")[2]


def from_weka_options(text: str) -> TabularEstimator:
    """Create the estimator that is equivalent to a Weka classifier with its options.

    Parameters
    ----------
    text : str
        A Weka class name, with or without its package, followed by its options. The class is
        J48, J48Consolidated, J48PartiallyConsolidated, or Bagging or AdaBoostM1 with `-W J48`.
        An omitted option takes Weka's default, not onetrunk's.

    Returns
    -------
    estimator : estimator
        An unfitted `C45Classifier`, `ConsolidatedTreeClassifier`, `PCTBaggingClassifier`,
        `BaggedTreesClassifier` or `BoostedTreesClassifier`.

    Raises
    ------
    ParameterError
        If the class or an option is unknown or unsupported, or if a value is invalid.

    Examples
    --------
    >>> from onetrunk import from_weka_options
    >>> from_weka_options("weka.classifiers.trees.J48 -C 0.1 -M 5")
    C45Classifier(confidence=0.1, min_gap=1e-05, min_samples_leaf=5, random_state=1)
    """
    qualified_name, tokens = _tokenize_options(text)
    if (class_name := _strip_package(qualified_name)) not in _WEKA_CLASSES:
        raise ParameterError(
            f"Weka options must start with one of {', '.join(_WEKA_CLASSES)}; "
            f"got {qualified_name!r}"
        )
    learner_name, parse_options = _WEKA_CLASSES[class_name]
    parser = _OptionParser(class_name, tokens)
    parameters, estimator = parse_options(parser), create_estimator(learner_name)
    parser.reject_unknown_options()
    if parameters.keys() - estimator.get_params().keys():
        raise parser.make_error("-R (reduced-error pruning) is supported only in a single J48")
    try:
        validate_parameters(estimator.set_params(**parameters))
    except ParameterError as error:
        raise ParameterError(f"{text!r}: {error}") from None
    return estimator
