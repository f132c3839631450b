"""Score learners on a suite of tables, with five fixed folds.

    python benchmarks/accuracy.py tables/ --skip magic letter spambase \\
        --learner trunk-forest --learner "pctbagging trunk_size=5 missing=branch"

The class is a table's last column. The i-th row of class number c is tested in fold (i + c) % 5.
Metrics are computed on the pooled test predictions, and AUC is the macro average of one against the
rest. For a learner with a trunk, `fidelity` is how often the model agrees with the trunk alone.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import PredefinedSplit

from onetrunk import OnetrunkError, evaluate, read_table
from onetrunk.cli.options.parameters import parse_assignments
from onetrunk.estimators.registry import create_estimator

FOLD_COUNT = 5
DECIMALS_BY_METRIC = {"accuracy": 2, "auc": 4, "fidelity": 2, "trunk_accuracy": 2}


def score_estimator(estimator: BaseEstimator, table: pd.DataFrame) -> dict[str, float]:
    """Return the cross-validated metrics on `table`. All except AUC are percentages."""
    X, y = table.iloc[:, :-1], table.iloc[:, -1].astype("category")
    class_codes = y.cat.codes.to_numpy()
    fold_indices = (y.groupby(class_codes).cumcount().to_numpy() + class_codes) % FOLD_COUNT
    metrics = evaluate(estimator, X, y, cv=PredefinedSplit(fold_indices)).scores()
    return {
        name: metrics[name] * (1 if name == "auc" else 100)
        for name in DECIMALS_BY_METRIC
        if name in metrics
    }


def parse_estimator(description: str, seed: int) -> BaseEstimator:
    """Create the estimator for a learner name and parameters, such as "bagging voting=hard"."""
    name, *assignments = description.split()
    return create_estimator(name, **{"random_state": seed, **parse_assignments(assignments)})


def read_suite(paths: list[Path], skipped_names: list[str]) -> dict[str, pd.DataFrame]:
    """Return the labeled rows of each table, by name. A directory expands to its ARFF files."""
    files = [
        file
        for path in paths
        for file in (sorted(path.glob("*.arff")) if path.is_dir() else [path])
        if file.stem not in skipped_names
    ]
    if not files:
        raise OnetrunkError(f"no table was found in {', '.join(map(str, paths))}")
    suite = {file.stem: read_table(file) for file in files}
    return {name: table[table.iloc[:, -1].notna()] for name, table in suite.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="+", type=Path, help="files, or directories of ARFF files")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="tables to exclude")
    parser.add_argument(
        "--learner", action="append", required=True, help="a name, then any NAME=VALUE parameters"
    )
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    try:
        estimators = {text: parse_estimator(text, options.seed) for text in options.learner}
        suite = read_suite(options.tables, options.skip)
        for description, estimator in estimators.items():
            metrics = pd.DataFrame(
                {name: score_estimator(estimator, table) for name, table in suite.items()}
            ).T
            metrics.loc["mean"] = metrics.mean()
            text = metrics.round(DECIMALS_BY_METRIC).to_string()
            print(description, text, "", sep="\n", flush=True)
    except OnetrunkError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
