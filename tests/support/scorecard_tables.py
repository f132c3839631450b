"""Tables for the scorecard's tests."""

import numpy as np
import pandas as pd

from onetrunk import (
    TrunkBoostingClassifier,
    TrunkBoostingRegressor,
    TrunkScorecardClassifier,
    TrunkScorecardRegressor,
)

TASKS = ["two classes", "three classes", "amount", "count"]


def make_mixed_table(seed=0, task="two classes", row_count=3000):
    """Return a table with every kind of column, missing values, a segment and a rule."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, row_count).astype(float),
            "income": rng.lognormal(10, 0.5, row_count).round(2),
            "months": np.where(rng.random(row_count) < 0.1, -1, rng.integers(0, 60, row_count)),
            "job": rng.choice(["clerk", "chef", "o'neil & <co>", "pilot"], row_count).astype(
                object
            ),
            "grade": pd.Categorical.from_codes(rng.integers(6, size=row_count), [*"FEDCBA"], True),
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=row_count), "D"),
            "owner": rng.random(row_count) < 0.4,
            "noise": rng.normal(size=row_count),
        }
    )
    age, income = (X["age"] - 49) / 18, (np.log(X["income"]) - 10) * 2
    score = np.where(X["owner"], 1.2 * age - income, income - age) + 0.3 * X["grade"].cat.codes
    score += (X["job"] == "chef") + 1.5 * (X["months"] == -1) + (X["day"] > "2021-06-01") - 1.5
    score -= 2.5 * ((X["months"] > 40) & X["job"].isin(["pilot", "clerk"]))
    X.loc[:29, "job"] = [f"rare job {index}" for index in range(30)]
    for name in ("age", "job", "grade", "day"):
        X[name] = X[name].mask(rng.random(row_count) < 0.05)
    noisy = score + rng.logistic(size=row_count) / 2
    y = {
        "two classes": lambda: np.where(noisy > 0.5, "bad", "good"),
        "three classes": lambda: np.select([noisy < -1, noisy < 1], ["low", "mid"], "high"),
        "amount": lambda: 100 * noisy,
        "count": lambda: rng.poisson(np.exp(1 + score / 3)).astype(float),
    }[task]()
    return X, pd.Series(y, name="target")


def create_scorecard(task, **parameters):
    estimator_class = TrunkScorecardClassifier if "classes" in task else TrunkScorecardRegressor
    return estimator_class(**parameters)


def create_booster(task, **parameters):
    estimator_class = TrunkBoostingClassifier if "classes" in task else TrunkBoostingRegressor
    return estimator_class(**{"random_state": 0, **parameters})


def add_wide_column(X, y):
    """Return `X` with the column "store": 300 categories that depend on `y`, and missing values."""
    rng = np.random.default_rng(0)
    ranks = (y.rank() + len(y) / 3 * rng.normal(size=len(y))).rank().astype(int) - 1
    stores = pd.Series(rng.permutation(300)[ranks * 300 // len(y)]).map("store {}".format)
    return X.assign(store=stores.mask(rng.random(len(y)) < 0.03))


def make_unusual_rows(X, seed=0):
    """Return rows of `X` with missing values in every column, and unseen categories."""
    rng, rows = np.random.default_rng(seed), X.head(400).astype({"owner": "boolean"})
    rows.loc[rng.random(len(rows)) < 0.1, "job"] = "unseen"
    return rows.mask(rng.random(rows.shape) < 0.1)
