"""Kernels load from the cache in a new process, and recompile when a dependency changes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import onetrunk

CALLER = """
{import_statement}
from onetrunk.engine.jit.decorators import kernel

@kernel
def call():
    return {function}()
"""
CALLEE = """
from onetrunk.engine.jit.decorators import inner

@inner
def get_value():
    return {value}
"""
SCRIPT = """
from onetrunk.engine.caller import call
print(call(), sum(call.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(
    ("import_statement", "function"),
    [
        ("from onetrunk.other.callee import get_value", "get_value"),
        ("from onetrunk.other import callee", "callee.get_value"),
        ("import onetrunk.other.callee as callee", "callee.get_value"),
    ],
)
def test_changed_callee_recompiles_caller(tmp_path, import_statement, function):
    package = tmp_path / "onetrunk"
    source = Path(onetrunk.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "other").mkdir()
    caller = CALLER.format(import_statement=import_statement, function=function)
    (package / "engine/caller.py").write_text(caller)

    def run_caller(value):
        (package / "other/callee.py").write_text(CALLEE.format(value=value))
        command = [sys.executable, "-B", "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert [run_caller(1), run_caller(1), run_caller(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


@pytest.mark.skipif(sys.platform == "win32", reason="requires RLIMIT_FSIZE")
def test_cache_write_error_does_not_abort_the_call(tmp_path):
    script = """
import resource
from onetrunk.engine.jit.decorators import kernel

def get_value():
    return 7

get_value.__module__ = "onetrunk.exceptions"
compiled = kernel(get_value)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
print(compiled())
"""
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-B", "script.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == ["7"]
