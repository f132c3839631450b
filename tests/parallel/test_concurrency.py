"""Fitting under concurrent threads, forks and interrupts, and writing in a killed process."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.helpers import CREDIT, make_table

from onetrunk import PCTBaggingClassifier, read_table

requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires signals and fork")


def fit_and_predict(_=None):
    X = read_table(CREDIT)
    y = X.pop("class")
    return PCTBaggingClassifier(n_estimators=4, n_jobs=2, random_state=0).fit(X, y).predict_proba(X)


def test_concurrent_fits_give_the_same_probabilities():
    expected = fit_and_predict()
    with ThreadPoolExecutor(3) as pool:
        assert all(
            np.array_equal(actual, expected) for actual in pool.map(fit_and_predict, range(3))
        )


@requires_posix
def test_fit_in_a_forked_process_gives_the_same_probabilities():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit_and_predict).get(120), expected)


@requires_posix
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_stops_a_fit_and_does_not_affect_the_next(n_jobs):
    expected = fit_and_predict()
    X, y = make_table(row_count=20_000, missing_fraction=0.1)
    timer = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            PCTBaggingClassifier(n_estimators=2000, n_jobs=n_jobs).fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous_handler)
    np.testing.assert_array_equal(fit_and_predict(), expected)


def test_process_killed_during_a_write_preserves_the_existing_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("previous")
    script = (
        "import os, sys\n"
        "from onetrunk.utils.atomic_write import replace_atomically\n"
        "with replace_atomically(sys.argv[1]) as temporary_path:\n"
        "    temporary_path.write_text('partial')\n"
        "    os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 9
    assert path.read_text() == "previous"
