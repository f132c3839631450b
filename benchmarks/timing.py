"""Time the tasks of one library adapter on one dataset, in a separate process."""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from datasets import load_dataset
from threadpoolctl import threadpool_limits

FIT_TIMEOUT_SECONDS = 150
MAX_RUN_COUNT = 20
WARM_UP_ROW_COUNT = 500
EXPLAIN_ROW_COUNT = 20_000


def time_once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def time_best_run(function, budget_seconds=1.0):
    """Call `function` until `budget_seconds` have elapsed, and return the shortest duration."""
    durations = [time_once(function)]
    while sum(durations) < budget_seconds and len(durations) < MAX_RUN_COUNT:
        durations.append(time_once(function))
    return min(durations)


def get_peak_mebibytes():
    """Return the peak resident memory of this process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _measure_in_child(adapter, dataset_name, tasks, model_path, sender):
    """Send two dicts through `sender`: the fit's measurements, then those of the other tasks."""
    dataset = load_dataset(dataset_name)
    warm_up_input = adapter.prepare_input(dataset.take_evenly(WARM_UP_ROW_COUNT))
    full_input = adapter.prepare_input(dataset)
    one_row_input = adapter.prepare_input(dataset.take_evenly(1))
    with threadpool_limits(1):
        adapter.fit(warm_up_input)
        adapter.predict(warm_up_input)
        initial_peak = get_peak_mebibytes()
        fit_seconds = time_best_run(lambda: adapter.fit(full_input))
        sender.send({"fit": fit_seconds, "memory": get_peak_mebibytes() - initial_peak})
        functions = {
            "predict": lambda: adapter.predict(full_input),
            "one row": lambda: adapter.predict(one_row_input),
            "explain": lambda: adapter.explain(explain_input),
            "save": lambda: adapter.save(model_path),
            "load": lambda: adapter.load(model_path),
        }
        if "explain" in tasks and adapter.supports_explain:
            explain_input = adapter.prepare_input(dataset.take_evenly(EXPLAIN_ROW_COUNT))
            adapter.explain(warm_up_input)
        else:
            del functions["explain"]
        seconds = {task: time_best_run(functions[task], 0.5) for task in functions if task in tasks}
    if "round" in tasks:
        seconds["round"] = fit_seconds / adapter.count_rounds()
    sender.send(seconds)


def measure_tasks(adapter, dataset_name, tasks):
    """Return the seconds of each task, and under "memory" the MiB that the fit adds to the peak.

    The result is empty if the fit exceeds `FIT_TIMEOUT_SECONDS`.
    """
    load_dataset(dataset_name)  # cached here, so that each forked child inherits it
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as directory:
        adapter.working_directory = Path(directory)
        args = adapter, dataset_name, tasks, Path(directory, "model"), sender
        process = multiprocessing.get_context("fork").Process(target=_measure_in_child, args=args)
        process.start()
        sender.close()
        try:
            return receiver.recv() | receiver.recv() if receiver.poll(FIT_TIMEOUT_SECONDS) else {}
        finally:
            process.kill()
            process.join()
