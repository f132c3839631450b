"""Experiments and ensembles on a real Dask scheduler with two worker processes, on loopback."""

import operator
import os
import socket
import time

import joblib
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from support.helpers import CREDIT, make_table, run_cli
from support.mock_estimators import LoggingClassifier, UnpicklingLogger, drop_time_columns

from onetrunk import OnetrunkError, PCTBaggingClassifier, experiment, load
from onetrunk.parallel.worker_pool import WorkerPool

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = "127.0.0.1"


def start_cluster(worker_count):
    return distributed.LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host=LOOPBACK,
        dashboard_address=f"{LOOPBACK}:0",
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
        silence_logs=60,
    )


@pytest.fixture(scope="module")
def cluster():
    frequent_replica_cleanup = {"distributed.scheduler.active-memory-manager.interval": "50ms"}
    with dask.config.set(frequent_replica_cleanup), start_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def log_tasks(client, log_path, exit_at=None):
    """Append the worker's PID to `log_path` for each task. Task number `exit_at` kills it."""

    class TaskLogger(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "executing" and "run_task" in str(key):
                with open(log_path, "a") as file:
                    print(os.getpid(), file=file)
                if len(log_path.read_text().split()) == exit_at:
                    os._exit(9)

    client.register_plugin(TaskLogger(), name="task-logger")


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("the condition was not met within 30 s")


def get_worker_pids(client):
    return set(client.run(os.getpid).values())


def serialize_trees(model):
    return [tree.to_dict() for tree in [model.trunk_, *model.trees_]]


def test_table_is_sent_to_each_worker_once(client, tmp_path):
    log_tasks(client, tmp_path / "tasks")
    estimator = LoggingClassifier(
        tmp_path / "fits", fail_at=UnpicklingLogger(tmp_path / "receiver_pids")
    )
    with joblib.parallel_config(backend="dask"):
        results = experiment({"t": make_table()}, {"mock": estimator}, folds=10, repeats=3)
    receiver_pids = [int(pid) for pid in (tmp_path / "receiver_pids").read_text().split()]
    assert results["error"].isna().all()
    assert [receiver_pids.count(pid) for pid in get_worker_pids(client)] == [1, 1]
    assert set(map(int, (tmp_path / "tasks").read_text().split())) == get_worker_pids(client)
    wait_until(lambda: count_scheduler_tasks(client) == 0)


def test_experiment_command_matches_a_local_run(client, tmp_path):
    log_tasks(client, tmp_path / "tasks")
    learner_options = ["--learner", "trunk-forest", "--set", "n_estimators=5"]
    command = ["experiment", CREDIT, "--target=class", "--folds", 3, *learner_options, "-o"]
    local = run_cli(*command, tmp_path / "local.csv")
    assert not (tmp_path / "tasks").exists()
    address = client.scheduler.address
    remote = run_cli(*command, tmp_path / "remote.csv", "--scheduler", address)
    assert (tmp_path / "tasks").exists()
    assert remote == local == (0, local.stdout, "")
    files = (
        drop_time_columns(pd.read_csv(tmp_path / name)) for name in ("local.csv", "remote.csv")
    )
    pd.testing.assert_frame_equal(*files, check_exact=True)


def test_train_command_matches_a_local_run(client, tmp_path):
    log_tasks(client, tmp_path / "tasks")
    learner_options = ["--learner", "trunk-forest", "--set", "n_estimators=6"]
    command = ["train", CREDIT, "--no-scores", *learner_options, "-o"]
    run_cli(*command, tmp_path / "local")
    run_cli(*command, tmp_path / "remote", "--scheduler", client.scheduler.address)
    assert (tmp_path / "tasks").exists()
    assert serialize_trees(load(tmp_path / "remote")) == serialize_trees(load(tmp_path / "local"))


def test_ensembles_fitted_inside_dask_tasks_do_not_deadlock(client, tmp_path):
    log_tasks(client, tmp_path / "tasks")
    X, y = make_table()
    estimator = PCTBaggingClassifier(n_estimators=4, random_state=0, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        remote = cross_val_score(estimator, X, y, cv=4, n_jobs=-1)
    assert remote.tolist() == cross_val_score(estimator, X, y, cv=4).tolist()


def test_model_matches_a_local_fit_when_a_worker_is_killed(client, tmp_path):
    log_tasks(client, tmp_path / "tasks", exit_at=3)
    X, y = make_table(row_count=2000, missing_fraction=0.05)
    estimator, initial_pids = (
        PCTBaggingClassifier(n_estimators=20, random_state=0),
        get_worker_pids(client),
    )
    with joblib.parallel_config(backend="dask"):
        remote = serialize_trees(estimator.fit(X, y))
    assert remote == serialize_trees(estimator.fit(X, y))
    assert len(initial_pids - get_worker_pids(client)) == 1


def test_scores_match_a_local_run_when_a_worker_is_killed(client, tmp_path):
    log_tasks(client, tmp_path / "tasks", exit_at=4)
    data, initial_pids = (
        {"a": make_table(1), "b": make_table(2, missing_fraction=0.1)},
        get_worker_pids(client),
    )
    estimators = ["c45", PCTBaggingClassifier(n_estimators=5)]
    with joblib.parallel_config(backend="dask"):
        remote = experiment(data, estimators, folds=5)
    local = experiment(data, estimators, folds=5)
    pd.testing.assert_frame_equal(
        drop_time_columns(remote), drop_time_columns(local), check_exact=True
    )
    assert len(initial_pids - get_worker_pids(client)) == 1


def test_fit_that_kills_every_worker_raises(client, tmp_path):
    crashing_estimator = LoggingClassifier(tmp_path / "fits", exit_at="every")
    with joblib.parallel_config(backend="dask"), pytest.raises(OnetrunkError, match="memory"):
        experiment({"t": make_table()}, crashing_estimator, folds=2)


def count_scheduler_tasks(client):
    return client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_task_exception_is_raised_and_releases_the_other_tasks(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(ZeroDivisionError):
        WorkerPool().map_tasks(operator.truediv, 1, [1, 0, *range(1, 50)], "task")
    wait_until(lambda: count_scheduler_tasks(client) == 0)


def test_arguments_that_resemble_dask_tasks_are_not_evaluated(client):
    shared, item = (abs, -1), (abs, -2)
    with joblib.parallel_config(backend="dask"):
        assert WorkerPool().map_tasks(operator.add, shared, [item], "task") == [shared + item]


def test_losing_the_scheduler_raises():
    with (
        start_cluster(1) as own_cluster,
        distributed.Client(own_cluster.scheduler_address, timeout=2),
        joblib.parallel_config(backend="dask"),
    ):
        results = WorkerPool().stream_tasks(operator.add, 1, range(100))
        next(results)
        own_cluster.close()
        with pytest.raises(OnetrunkError, match="lost the connection"):
            list(results)


def test_scheduler_without_workers_raises():
    with (
        start_cluster(0) as empty_cluster,
        distributed.Client(empty_cluster),
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=0.2),
        pytest.raises(OnetrunkError, match=f"dask worker tcp://{LOOPBACK}"),
    ):
        PCTBaggingClassifier().fit(*make_table())


def test_unreachable_scheduler_prints_a_one_line_error(monkeypatch):
    monkeypatch.setattr("onetrunk.cli.options.dask.CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved:  # bound to reserve the port, but not listening
        reserved.bind((LOOPBACK, 0))
        address = f"tcp://{LOOPBACK}:{reserved.getsockname()[1]}"
        command = ["experiment", CREDIT, "--target=class", "--scheduler", address]
        status, stdout, stderr = run_cli(*command)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert f"cannot reach a Dask scheduler at {address}" in stderr


@pytest.mark.parametrize("port", ["65536", "port"])
def test_malformed_address_is_rejected_without_connecting(port, monkeypatch):
    monkeypatch.setattr(distributed, "Client", lambda *_, **__: pytest.fail("a client was created"))
    status, _, stderr = run_cli("experiment", CREDIT, "--scheduler", f"{LOOPBACK}:{port}")
    assert status == 2
    assert "cannot reach" in stderr
