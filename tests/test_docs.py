"""The code examples in the documentation run, and its relative links resolve."""

import io
import re
import shlex
import shutil
from importlib.util import find_spec

import pytest
from support.helpers import ROOT, run_cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@parametrize_pages
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO())
    namespace = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        if "import onnxruntime" in code and find_spec("onnxruntime") is None:
            continue
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else []:
            if line.startswith("onetrunk "):
                result = run_cli(*shlex.split(line, comments=True)[1:])
                assert result.exit_code == 0, f"{line}\n{result.stderr}"


@parametrize_pages
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_shows_the_card_that_its_command_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    command, card = re.findall(r"^```\w+\n(.*?)^```", PAGES[0].read_text("utf-8"), re.M | re.S)[:2]
    assert card in run_cli(*shlex.split(command)[1:], "--no-scores").stdout
