"""Cross-validate many estimators on many datasets, and store each result as it finishes."""

import contextlib
import os
import pickle
from collections.abc import Mapping
from itertools import product, starmap
from typing import Any

import joblib
import pandas as pd
from tqdm import tqdm

import onetrunk
from onetrunk.exceptions import ParameterError
from onetrunk.experiments.fold_task import (
    ExperimentDataset,
    FoldRunner,
    FoldTask,
    get_metric_names,
)
from onetrunk.experiments.inputs import (
    compute_estimator_digest,
    load_inputs,
)
from onetrunk.experiments.result_columns import KEY_COLUMNS
from onetrunk.experiments.results_store import ResultKey, ResultsStore
from onetrunk.parallel.worker_pool import WorkerPool
from onetrunk.utils.param_validation import JOB_COUNT, SEED, integer_range, validate_parameter

MAX_FIT_COUNT = 2_000_000  # all result rows are held in memory


def experiment(
    data: Any,
    learners: Any,
    *,
    folds: int = 10,
    repeats: int = 1,
    output: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Cross-validate several estimators on several tables.

    All estimators get the same folds, which are stratified for classifiers and keep duplicated rows
    together. A failed fit is recorded and does not stop the others. Pass the result to `compare`.

    Parameters
    ----------
    data : path, list of paths or dict
        Files or directories; or a dict from names to files, to pandas frames whose last column is
        the target, to `(X, y)` or to `(X, y, sample_weight)`.
    learners : estimator, str, list or dict
        scikit-learn estimators, learner names such as "c45", and Weka option strings; a dict also
        names them. If all the estimator objects are regressors, the target is numeric and the
        names select regressors. Names alone, such as "scorecard", select regressors if they all
        have one and the targets are numbers other than a few integer codes.
    folds : int, default=10
        The number of folds of each cross-validation.
    repeats : int, default=1
        The number of cross-validations of each table, each with another seed.
    output : str or path-like, default=None
        A CSV file to which each row is appended as its fit finishes. If it holds part of this
        experiment, only the missing and the failed fits run. Any other content is an error.
    overwrite : bool, default=False
        Whether to discard the existing content of `output`.
    random_state : int, default=0
        The seed of the folds, and of every estimator whose `random_state` is None.
    n_jobs : int, default=None
        The number of fits to run in parallel, on the backend of `joblib.parallel_config`.
    verbose : int, default=0
        If positive, show a progress bar.

    Returns
    -------
    DataFrame
        A row for each `data`, `learner`, `repeat` and `fold`. It has the metrics (`accuracy`,
        `auc`, `kappa`, `f1`, `geometric_mean` and `log_loss`; or `rmse`, `mae` and `r2`),
        `fit_time`, `predict_time`, `train_rows`, `test_rows`, the estimator's `measures()`, and
        `error`.

    Examples
    --------
    >>> import onetrunk
    >>> results = onetrunk.experiment("examples/credit.csv", ["c45", "J48 -U"], folds=2)
    >>> results[["data", "learner", "fold", "test_rows"]]
         data learner  fold  test_rows
    0  credit     c45     1        500
    1  credit     c45     2        500
    2  credit  J48 -U     1        500
    3  credit  J48 -U     2        500
    """
    validate_parameter("folds", folds, integer_range(2))
    validate_parameter("repeats", repeats, integer_range(1))
    validate_parameter("random_state", random_state, SEED)
    validate_parameter("n_jobs", n_jobs, None, JOB_COUNT)
    datasets, estimators = load_inputs(data, learners, output, random_state, folds)
    is_regression = any(dataset.is_regression for dataset in datasets.values())
    if (fit_count := len(datasets) * len(estimators) * repeats * folds) > MAX_FIT_COUNT:
        raise ParameterError(
            f"the experiment has {fit_count:,} fits; the limit is {MAX_FIT_COUNT:,}"
        )
    seeds = {repeat: random_state + repeat - 1 for repeat in range(1, repeats + 1)}
    tasks = list(starmap(FoldTask, product(estimators, seeds, range(1, folds + 1))))
    digests = _compute_fingerprints(datasets, estimators, folds, random_state) if output else {}
    fingerprints: dict[ResultKey, str] = {
        (name, *task): digests.get((name, task.estimator_name), "")
        for name, task in product(datasets, tasks)
    }
    store = ResultsStore(output or None, overwrite, get_metric_names(is_regression))
    store.resume(fingerprints)

    # With smoothing=0, the remaining time is estimated from the whole run, not the last dataset.
    with tqdm(
        total=len(fingerprints),
        initial=len(store.rows),
        unit="fit",
        smoothing=0,
        leave=False,
        disable=not verbose,
    ) as progress_bar:
        for name, dataset in datasets.items():
            if not (pending := [task for task in tasks if (name, *task) not in store.rows]):
                continue
            progress_bar.set_description(name)
            runner = FoldRunner(dataset, estimators, folds, seeds)
            results = WorkerPool(n_jobs).stream_tasks(FoldRunner.run_task, runner, pending)
            with contextlib.closing(results):
                for task_index, row in results:
                    key = (name, *pending[task_index])
                    row |= dict(zip(KEY_COLUMNS, key, strict=True), fingerprint=fingerprints[key])
                    store.add_row(row)
                    progress_bar.update()
    store.rewrite_rows(fingerprints)
    return store.to_frame()


def _compute_fingerprints(
    datasets: Mapping[str, ExperimentDataset],
    estimators: Mapping[str, Any],
    fold_count: int,
    seed: int,
) -> dict[tuple[str, str], str]:
    """Return, by dataset and estimator name, a hash of everything that their results depend on."""
    try:
        estimator_digests = {name: compute_estimator_digest(e) for name, e in estimators.items()}
    except (pickle.PicklingError, TypeError) as error:
        raise ParameterError(
            "output requires picklable learners, so that a later run can identify them: "
            + str(error.args[0]).rpartition("PicklingError")[2]
        ) from None
    dataset_digests = {name: dataset.compute_digest() for name, dataset in datasets.items()}
    design = int(fold_count), int(seed), onetrunk.__version__
    return {
        (dataset, estimator): joblib.hash(
            (dataset_digests[dataset], estimator_digests[estimator], design)
        )
        for dataset, estimator in product(datasets, estimators)
    }
