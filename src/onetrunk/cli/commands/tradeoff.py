"""Measure accuracy and fidelity at several trunk sizes.

examples:
  onetrunk tradeoff credit.csv --target class --plot tradeoff.svg
  onetrunk tradeoff credit.csv --sizes 0,3,10,50%
  onetrunk tradeoff credit.csv --learner scorecard --sizes 0,1,3

For a numeric target, the default learner is scorecard.
"""

import argparse

from onetrunk.cli.console import add_json_option, print_json
from onetrunk.cli.options.estimator import add_learner_options, create_single_estimator
from onetrunk.cli.options.output_paths import parse_svg_path, validate_output_paths
from onetrunk.cli.options.parameters import find_parameter_options
from onetrunk.cli.options.split import add_dataset_options, create_splits, read_training_dataset
from onetrunk.exceptions import ParameterError


def _parse_trunk_sizes(text: str) -> list[float]:
    try:
        parts = [part.strip() for part in text.split(",")]
        return [float(part[:-1]) / 100 if part.endswith("%") else int(part) for part in parts]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a list such as 0,3,50%, not {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", help="the training data, or - for standard input")
    parser.add_argument(
        "--sizes",
        type=_parse_trunk_sizes,
        metavar="LIST",
        help="numbers of splits, or percentages of the full tree (default: from 0 to 100%%)",
    )
    parser.add_argument("--plot", type=parse_svg_path, metavar="SVG", help="plot the curves")
    add_json_option(parser)
    add_learner_options(parser, default="trunk-forest")
    add_dataset_options(parser)


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.evaluation.tradeoff import tradeoff
    from onetrunk.plotting.tradeoff import format_tradeoff, plot_tradeoff
    from onetrunk.utils.atomic_write import write_atomically

    validate_output_paths([options.plot], [options.table, options.trunk])
    if option := find_parameter_options(options).get("trunk_size"):
        raise ParameterError(
            f"tradeoff varies trunk_size: list its values in --sizes, not {option}"
        )
    dataset = read_training_dataset(options.table, options)
    results = tradeoff(
        create_single_estimator(options, dataset),
        dataset.X,
        dataset.y,
        sizes=options.sizes,
        cv=create_splits(dataset, options),
        sample_weight=dataset.sample_weight,
    )
    if options.json:
        records = results.reset_index().to_dict("records")
        print_json({"notes": dataset.notes, "method": results.attrs["method"], "sizes": records})
    else:
        print("\n".join(dataset.notes), format_tradeoff(results), sep="\n\n")
    if options.plot:
        write_atomically(options.plot, plot_tradeoff(results))
