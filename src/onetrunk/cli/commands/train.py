"""Fit a model to a table, print it, and score it on held-out rows.

examples:
  onetrunk train credit.csv --target class -o credit.onetrunk --report credit.html
  onetrunk train credit.csv --increasing duration --bin-edges age=25,40 --max-lines 30
  onetrunk train credit.csv --learner c45 --set confidence=0.1 --cost-ratio 5
  onetrunk train houses.parquet --target price
  onetrunk train houses.parquet --target price --learner trunk-boosting --quantile 0.9
  onetrunk train loans.xlsx --target default --by-date opened
"""

import argparse
from typing import Any

from onetrunk.cli.console import add_json_option, is_interactive, print_json, print_notice
from onetrunk.cli.model_output import describe_model, format_model_preview
from onetrunk.cli.options.dask import add_scheduler_option, use_cluster
from onetrunk.cli.options.estimator import add_learner_options, create_single_estimator
from onetrunk.cli.options.output_paths import validate_output_paths
from onetrunk.cli.options.split import (
    add_dataset_options,
    create_splits,
    has_split_options,
    read_training_dataset,
)
from onetrunk.exceptions import ParameterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", help="the training data, or - for standard input")
    parser.add_argument("-o", "--output", metavar="MODEL", help="save the model to this file")
    parser.add_argument("--report", metavar="HTML", help="write a report to this file")
    parser.add_argument("--no-scores", action="store_true", help="fit once, without scoring")
    parser.add_argument(
        "--no-black-box",
        action="store_true",
        help="do not compare a scorecard's scores with those of trunk boosting",
    )
    add_json_option(parser)
    add_learner_options(parser)
    add_scheduler_option(parser)
    add_dataset_options(parser)


def run_command(options: argparse.Namespace) -> None:
    from onetrunk.estimators.scorecard import ScorecardFit
    from onetrunk.evaluation.cross_validation import evaluate_classifier_folds, has_one_class_target
    from onetrunk.evaluation.multitarget import evaluate_target_folds
    from onetrunk.evaluation.readability_cost import measure_readability_cost
    from onetrunk.evaluation.splitters import describe_splits, fit_folds

    validate_output_paths([options.output, options.report], [options.table, options.trunk])
    if options.no_scores and (options.report or has_split_options(options)):
        raise ParameterError("--no-scores cannot be combined with --report or a scoring option")
    dataset = read_training_dataset(options.table, options)
    X, y, sample_weight = dataset.X, dataset.y, dataset.sample_weight
    estimator = create_single_estimator(options, dataset)
    splits = None if options.no_scores else create_splits(dataset, options)
    document: dict[str, Any] = {"notes": dataset.notes}
    should_compare = isinstance(estimator, ScorecardFit) and not options.no_black_box
    cost = None

    def print_text(text: str) -> None:
        if not options.json:
            print(text, flush=True)

    print_text("\n".join(dataset.notes))
    with use_cluster(options.scheduler):
        estimator.fit(X, y, sample_weight)
        if options.output:
            estimator.save(options.output)
        if options.json:
            document |= describe_model(estimator)
        else:
            print_text("\n" + format_model_preview(estimator))
        if splits:
            folds: Any = fit_folds(estimator, X, y, splits, sample_weight)
            if (
                options.report or should_compare
            ):  # otherwise one fold's model is in memory at a time
                folds = list(folds)
            is_single_class_target = has_one_class_target(estimator, y)
            evaluate = (
                evaluate_classifier_folds if is_single_class_target else evaluate_target_folds
            )
            evaluation = evaluate(folds, X, y, sample_weight, describe_splits(splits))
            print_text("\n" + evaluation.summary())
            document["scores"] = evaluation.to_dict() if options.json else None
        if splits and should_compare:
            if is_interactive():
                print_notice("scoring trunk boosting for comparison; --no-black-box skips this")
            cost = measure_readability_cost(
                estimator,
                X,
                y,
                cv=splits,
                sample_weight=sample_weight,
                random_state=options.seed,
                folds=folds,
            )
            print_text(f"\n{cost}")
            document["readability_cost"] = cost.to_dict()
    if options.report:
        from onetrunk.reporting.page import report

        report(
            estimator,
            X,
            y,
            options.report,
            sample_weight=sample_weight,
            notes=dataset.notes,
            folds=folds,
            readability_cost=cost,
        )
    if options.json:
        print_json(document)
