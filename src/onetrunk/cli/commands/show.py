"""Print a saved model.

examples:
  onetrunk show credit.onetrunk
  onetrunk show credit.onetrunk --base-trees 10 --measures
"""

import argparse

from onetrunk.cli.console import add_json_option, print_json, register_compilation_notice
from onetrunk.cli.model_output import describe_model
from onetrunk.exceptions import ParameterError


def _parse_tree_count(text: str) -> int | None:
    """Return the integer in `text`, or None for "all"."""
    if text.lower() == "all":
        return None
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a non-negative integer or all, not {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model file saved by train")
    parser.add_argument(
        "--base-trees",
        type=_parse_tree_count,
        default=0,
        metavar="N",
        help="also print the first N base trees, or all",
    )
    parser.add_argument(
        "--measures", action="store_true", help="also print the model's sizes and timings"
    )
    add_json_option(parser)


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.estimators.base import TabularEstimator
    from onetrunk.estimators.persistence import load

    register_compilation_notice()
    estimator = load(options.model)
    class_name = type(estimator).__name__
    if options.base_trees == 0:
        text = estimator.export_text()
    elif isinstance(estimator, TabularEstimator) and estimator.model_.is_ensemble:
        text = estimator.export_text(options.base_trees)
    else:
        raise ParameterError(
            f"--base-trees requires a tree ensemble that votes, not a {class_name}"
        )
    if options.json:
        print_json(describe_model(estimator) | {"model": text})
        return
    print(text)
    if options.measures:
        print()
        for name, value in estimator.measures().items():
            print(f"{name:40} {value:.6g}")
