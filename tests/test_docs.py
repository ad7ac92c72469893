"""Every example in the manual runs: Python blocks top to bottom, and `foldwise` lines in bash blocks."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import types

import pytest

from foldwise.cli import main
from tests.tables import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("foldwise ")]


def examples(page):
    return [
        (language, code) for language, code in BLOCK.findall(page.read_text()) if language == "python" or commands(code)
    ]


def run_command(line, monkeypatch):
    """A line that ends in `# exits 1` shows a failure on purpose."""
    words = shlex.split(line, comments=True)
    monkeypatch.setattr(sys, "argv", words[: words.index(">")] if ">" in words else words)
    try:
        main()
        code = 0
    except SystemExit as ended:
        code = ended.code or 0
    assert code == int((re.findall(r"# exits (\d+)", line) or [0])[0]), line


def marks(page):
    return [pytest.mark.xdist_group("spark")] if any("pyspark" in code for _, code in examples(page)) else []


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks(page)) for page in PAGES if examples(page)]
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    if marks(page):
        request.getfixturevalue("spark")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    script = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", script)
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, os.fspath(page), "exec"), vars(script))
        else:
            for line in commands(code):
                run_command(line, monkeypatch)


def test_the_generated_reference_is_current():
    for path, write in runpy.run_path(ROOT / "docs/scripts/reference.py")["PAGES"].items():
        assert path.read_text(encoding="utf-8") == write(), "run: python docs/scripts/reference.py"


def test_the_manual_builds_with_no_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
