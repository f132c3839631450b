"""Compare the learners in an experiment's saved results.

examples:
  onetrunk compare results.csv --metric auc --baseline c45
  onetrunk compare results.csv --format latex --rank-plot ranks.svg
"""

import argparse
from pathlib import Path

from onetrunk.cli.options.comparison import (
    add_comparison_options,
    get_plot_paths,
    resolve_metric,
    write_comparison,
)
from onetrunk.cli.options.output_paths import validate_output_paths


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", help="a results file written by experiment")
    add_comparison_options(parser)


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.io.read_table import read_table

    validate_output_paths(get_plot_paths(options), [options.results])
    # A pipe can be read only once, so its metric is not inferred.
    is_regression = Path(options.results).is_file() and "rmse" in read_table(options.results)
    write_comparison(options.results, resolve_metric(options, is_regression), options)
