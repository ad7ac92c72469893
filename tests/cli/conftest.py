import shlex

import pytest
from typer.testing import CliRunner

from foldwise.cli.app import app


@pytest.fixture
def foldwise(tmp_path, monkeypatch):
    """Runs a command line in a scratch folder, checks its exit code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, exits=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result.stderr if exits == 2 else result.stdout

    return run
