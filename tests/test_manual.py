"""The examples in the manual run as written."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from altmin.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, ["demo"]).exit_code == 0
    names = {}
    for language, block in re.findall(
        r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(block, names)
            continue
        for arguments in re.findall(r"^altmin (.*)", block, re.MULTILINE):
            result = CliRunner().invoke(app, shlex.split(arguments, comments=True))
            assert result.exit_code == 0, result.output
