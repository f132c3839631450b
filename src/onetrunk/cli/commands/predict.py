"""Add a saved model's predictions to a table.

examples:
  onetrunk predict credit.onetrunk new.csv -o scored.csv
  onetrunk predict credit.onetrunk new.xlsx --explain -o scored.xlsx
  onetrunk predict price.onetrunk new.csv --interval 0.8
"""

import argparse
import functools
from typing import TYPE_CHECKING, Any

from onetrunk.cli.console import add_json_option, print_notice
from onetrunk.cli.options.estimator import add_jobs_option, load_estimator
from onetrunk.cli.options.output_paths import validate_output_paths
from onetrunk.cli.options.series import add_series_options, predict_series
from onetrunk.cli.options.table import add_file_options, create_read_options
from onetrunk.exceptions import ParameterError

if TYPE_CHECKING:
    import pandas as pd


_REASON_COUNT = 3  # the default of `explain`


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a model file saved by train")
    parser.add_argument("table", help="the rows to predict, or - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv, .tsv, .xlsx, .parquet or .json file (default: CSV on standard output)",
    )
    parser.add_argument("--explain", action="store_true", help="add each row's explanation")
    parser.add_argument(
        "--interval",
        nargs="?",
        const=0.9,
        type=float,
        metavar="COVERAGE",
        help="for a number, add lower and upper bounds that are expected to contain this fraction "
        "of the true values (default: %(const)s)",
    )
    add_json_option(parser)
    add_jobs_option(parser)
    add_file_options(parser)
    add_series_options(parser)


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.cli.dataset.batch_prediction import predict_batches, to_arrow_columns
    from onetrunk.estimators.base import TabularEstimator
    from onetrunk.io.batch_reader import BatchReader
    from onetrunk.io.formats.detect import open_table
    from onetrunk.io.write_table import infer_output_format, write_tables

    validate_output_paths([options.output], [options.model, options.table])
    output_format = infer_output_format(options.output, options.json)
    estimator = load_estimator(options)
    if options.interval is not None:
        _validate_interval_support(estimator)
    if not isinstance(estimator, TabularEstimator):
        if options.explain:
            raise ParameterError("--explain requires a model fitted on a table, not on time series")
        predictions = predict_series(options.table, options, estimator)
        write_tables([to_arrow_columns(predictions)], options.output, output_format)
        return
    read_options = create_read_options(options)
    predict = functools.partial(
        _predict_frame, estimator, should_explain=options.explain, coverage=options.interval
    )
    with open_table(options.table, read_options) as table:
        reader = BatchReader(table, read_options, estimator.model_.schema)
        write_tables(predict_batches(reader, predict, output_format), options.output, output_format)
    for note in table.notes:
        print_notice(note)


def _validate_interval_support(estimator: Any) -> None:
    if not hasattr(estimator, "predict_interval"):
        raise ParameterError(
            "--interval requires a model of a number from --learner scorecard or trunk-boosting, "
            f"not a {type(estimator).__name__}"
        )
    if estimator.model_.intervals is None:
        raise ParameterError(
            "--interval requires a model that held out rows during its fit: "
            "train it on more rows, and without early_stopping=False"
        )


def _predict_frame(
    estimator: Any, X: pd.DataFrame, should_explain: bool, coverage: float | None
) -> pd.DataFrame:
    """Return the predictions, a two-class card's points, and optionally bounds and explanations."""
    from onetrunk.explain.frames import make_explanation_frame

    explainer = estimator.create_explainer(X) if should_explain else None
    frame = estimator.tabulate_scores(explainer.scores) if explainer else estimator.predict_frame(X)
    if hasattr(estimator, "predict_points") and estimator.scorecard_.point_scale:
        frame["points"] = estimator.predict_points(X)
    if coverage is not None:
        frame[["lower", "upper"]] = estimator.predict_interval(X, coverage)
    if not explainer:
        return frame
    explanations = make_explanation_frame(explainer, _REASON_COUNT)
    return frame.join(explanations.drop(columns=frame.columns, errors="ignore"))
