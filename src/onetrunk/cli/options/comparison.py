"""Options for comparing an experiment's learners, and the output that they select."""

import argparse
from typing import TYPE_CHECKING

from onetrunk.cli.console import add_json_option, print_json
from onetrunk.cli.options.output_paths import parse_svg_path
from onetrunk.utils.atomic_write import write_atomically

if TYPE_CHECKING:
    import pandas as pd


def add_comparison_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `write_comparison` reads."""
    group = parser.add_argument_group("comparison")
    group.add_argument(
        "--metric",
        help="accuracy (the default), auc, kappa, f1, geometric_mean, log_loss or another column; "
        "for a numeric target, rmse (the default), mae or r2",
    )
    group.add_argument(
        "--greater-is-better",
        action=argparse.BooleanOptionalAction,
        help="the direction of --metric, if it is a column of your own",
    )
    group.add_argument(
        "--baseline", metavar="NAME", help="the learner to compare against (default: the first)"
    )
    group.add_argument(
        "--alpha", type=float, default=0.05, help="the significance level (default: 0.05)"
    )
    group.add_argument(
        "--rank-plot", type=parse_svg_path, metavar="SVG", help="write the critical-difference plot"
    )
    group.add_argument(
        "--explanation-plot",
        type=parse_svg_path,
        metavar="SVG",
        help="plot the metric against explanation length",
    )
    formats = group.add_mutually_exclusive_group()
    formats.add_argument("--format", choices=("text", "markdown", "latex"), default="text")
    add_json_option(formats)


def resolve_metric(options: argparse.Namespace, is_regression: bool) -> str:
    """Return the value of `--metric`, or else the default for the type of target."""
    return options.metric or ("rmse" if is_regression else "accuracy")


def get_plot_paths(options: argparse.Namespace) -> list[str | None]:
    """Return the paths of the rank plot and the explanation plot, or None where not requested."""
    return [options.rank_plot, options.explanation_plot]


def write_comparison(results: pd.DataFrame | str, metric: str, options: argparse.Namespace) -> None:
    """Print the comparison of `results`, a frame or a file's path, and write the plots."""
    from onetrunk.experiments.comparison import compare
    from onetrunk.plotting.comparison import plot_explanations, plot_ranks, to_latex, to_markdown

    comparison = compare(
        results,
        metric,
        baseline=options.baseline,
        alpha=options.alpha,
        greater_is_better=options.greater_is_better,
    )
    if options.json:
        print_json(comparison.to_dict())
    else:
        formatter = {"text": repr, "markdown": to_markdown, "latex": to_latex}[options.format]
        print(formatter(comparison))
    for path, plot in zip(get_plot_paths(options), (plot_ranks, plot_explanations), strict=True):
        if path:
            write_atomically(path, plot(comparison))
