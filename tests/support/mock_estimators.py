"""Mock estimators. They are in a module of their own so that worker processes can import them."""

import os
from pathlib import Path

from sklearn.base import BaseEstimator, ClassifierMixin

from onetrunk import C45Classifier


class LoggingClassifier(ClassifierMixin, BaseEstimator):
    """C4.5 that appends the training rows of each fit to the file `log`.

    Fit number `fail_at` raises. Fit number `exit_at`, or "every" fit, ends the process.
    """

    def __init__(self, log=None, fail_at=None, exit_at=None):
        self.log, self.fail_at, self.exit_at = log, fail_at, exit_at

    def fit(self, X, y):
        with open(self.log, "a") as log:
            print(*X.index, file=log)
        fit_number = len(Path(self.log).read_text().splitlines())
        if fit_number == self.fail_at:
            raise RuntimeError("simulated\nfailure")
        if self.exit_at in (fit_number, "every"):
            os._exit(9)
        self.estimator_ = C45Classifier().fit(X, y)
        self.classes_ = self.estimator_.classes_
        return self

    def predict(self, X):
        return self.estimator_.predict(X)

    def predict_proba(self, X):
        return self.estimator_.predict_proba(X)


class UnpicklingLogger:
    """Appends the process ID to the file `log` each time that it is unpickled."""

    def __init__(self, log):
        self.log = log

    def __deepcopy__(self, memo):
        return self

    def __setstate__(self, state):
        self.log = state["log"]
        with open(self.log, "a") as log:
            print(os.getpid(), file=log)


def drop_time_columns(results):
    """Return an experiment's `results` without the columns that hold durations."""
    return results.drop(columns=results.filter(regex="_time|ElapsedTime").columns)
