"""Atomic writes: temporary files of killed processes, and the file names in errors."""

import errno
import os
import subprocess
import sys

import pytest

from onetrunk import DataError
from onetrunk.cli.options.output_paths import validate_output_paths
from onetrunk.utils.atomic_write import replace_atomically, write_atomically

KILLED_WRITE = """
import os, sys
from onetrunk.utils.atomic_write import replace_atomically
with replace_atomically(sys.argv[1]) as temporary_path:
    temporary_path.write_text("partial")
    os._exit(9)
"""


def test_next_write_deletes_the_temporary_file_of_a_killed_process(tmp_path):
    path = tmp_path / "out[1].csv"
    subprocess.run([sys.executable, "-c", KILLED_WRITE, path], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    write_atomically(path, "complete")
    assert list(tmp_path.iterdir()) == [path]


def test_concurrent_write_keeps_its_temporary_file(tmp_path):
    with replace_atomically(path := tmp_path / "out.csv") as temporary_path:
        temporary_path.write_text("outer")
        write_atomically(path, "inner")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("outer", [path])


@pytest.mark.parametrize("has_file_name", [False, True])
def test_write_error_names_the_destination(tmp_path, has_file_name):
    with pytest.raises(OSError) as raised, replace_atomically(tmp_path / "out") as temporary_path:
        raise OSError(errno.ENOSPC, "No space", str(temporary_path) if has_file_name else None)
    assert (raised.value.filename, list(tmp_path.iterdir())) == (str(tmp_path / "out"), [])


def test_files_without_inode_numbers_are_compared_by_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("in.csv", "out.csv"):
        (tmp_path / name).touch()
    get_status = os.stat

    def get_status_without_inode(*args, **kwargs):
        mode, _, *others = get_status(*args, **kwargs)
        return os.stat_result((mode, 0, *others))

    monkeypatch.setattr(os, "stat", get_status_without_inode)
    validate_output_paths(["out.csv"], ["in.csv"])
    with pytest.raises(DataError, match="is an input"):
        validate_output_paths(["./in.csv"], ["in.csv"])
