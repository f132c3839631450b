"""Save a model of each estimator class in the current format version, with its predictions.

Run this after raising `FORMAT_VERSION`. Keep the earlier directories: the tests load them all.
With arguments, it saves only the classes that they name.

    python tests/data/make_saved_models.py [CLASS ...]
"""

import sys
from pathlib import Path

from sklearn.base import is_classifier

from onetrunk import (
    TClassClassifier,
    TrunkBoostingClassifier,
    TrunkBoostingRegressor,
    TrunkScorecardClassifier,
    TrunkScorecardRegressor,
    make_cylinder_bell_funnel,
    read_table,
)
from onetrunk.estimators.registry import LEARNERS, get_estimator_class
from onetrunk.model.serialization.archive import FORMAT_VERSION

DATA_DIRECTORY = Path(__file__).parent
CREDIT_PATH = DATA_DIRECTORY.parents[1] / "examples" / "credit.csv"


def fit_estimators():
    """Yield each fitted estimator, with the input to record its predictions for."""
    X = read_table(CREDIT_PATH)
    y, amounts = X.pop("class"), X["credit_amount"]
    trunk = "duration <= 20\nduration > 20"
    yield TrunkScorecardClassifier(trunk=trunk).fit(X, y), X.iloc[:20]
    yield TrunkBoostingClassifier(n_estimators=3, random_state=0).fit(X, y), X.iloc[:20]
    for estimator in (
        TrunkScorecardRegressor(),
        TrunkBoostingRegressor(n_estimators=3, random_state=0),
    ):
        yield estimator.fit(X.drop(columns=amounts.name), amounts), X.iloc[:20]
    X = read_table(CREDIT_PATH).iloc[:120]
    y, numeric_targets = X.pop("class"), X[["age", "duration"]]
    tree_learners = [n for n in LEARNERS if n not in ("scorecard", "trunk-boosting", "tclass")]
    for class_name in (name for learner in tree_learners for name in LEARNERS[learner]):
        estimator = get_estimator_class(class_name)(random_state=0, max_depth=4)
        if "n_estimators" in estimator.get_params():
            estimator.set_params(n_estimators=3)
        yield estimator.fit(X, y if is_classifier(estimator) else numeric_targets), X.iloc[:20]
    series, labels = make_cylinder_bell_funnel(10, random_state=0)
    estimator = TClassClassifier(estimator="c45", n_runs=1, global_columns=[], random_state=0)
    yield estimator.fit(series, labels), series


if __name__ == "__main__":
    output_directory = DATA_DIRECTORY / f"format-{FORMAT_VERSION}"
    output_directory.mkdir(exist_ok=True)
    for estimator, X in fit_estimators():
        path = output_directory / f"{type(estimator).__name__}.onetrunk"
        if path.stem in (sys.argv[1:] or [path.stem]):
            estimator.save(path)
            estimator.predict_frame(X).to_csv(path.with_suffix(".csv"), index=False)
