"""The examples in the manual run as written, and its lists of pages and names are complete."""

import inspect
import re
import shlex
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

import pytest
from typer.testing import CliRunner

import altmin
from altmin.cli.app import app

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]

# Members with no underscore that serve only altmin's other modules.
INTERNAL = {
    "Anisotropy": "mapping of_metric stretch",
    "Convergence": "from_dict warn_if_failed",
    "Minibatch": "schedule",
    "Numerical": "built feasible",
    "ProximalGradient": "built feasible",
    "completion.Model": "lists names_in pairs_in ratings_in scores",
    "kalman.StateSpace": "checked_controls description lengths stationary task",
    "mixture.Model": "is_diagonal measurements",
    "mixture.Prior": "added_to",
    "SampleFit": "errors",
    "spatial.Model": "applied bands network observations predictor",
    "Validation": "of",
}


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_command(arguments):
    result = CliRunner().invoke(app, shlex.split(arguments, comments=True))
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("demo")
    names = {"__name__": "__main__"}
    for language, block in blocks(page):
        if language == "python":
            exec(block, names)
        elif language == "toml":
            Path(re.match(r"# (\S+)", block)[1]).write_text(block, "utf-8")
        elif language == "sh":
            for arguments in re.findall(r"^altmin (.*)", block.replace("\\\n", ""), re.MULTILINE):
                run_command(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_being_run(page):
    text = page.read_text("utf-8")
    assert len(re.findall(r"^\s*(?:```|~~~)", text, re.MULTILINE)) == 2 * len(blocks(page))
    assert not re.findall(r"^(?: {4,}|\$ )altmin .*", text, re.MULTILINE)
    for language, block in blocks(page):
        assert language in ("python", "sh", "toml", "text")
        if language == "text":
            assert not re.findall(r"^\s*(?:altmin |import |>>> ).*", block, re.MULTILINE)


@pytest.mark.parametrize("contents", [README, ROOT / "docs/index.md"], ids=lambda page: page.name)
def test_contents_link_to_every_page(contents):
    links = re.findall(r"\]\(([^)#]+)", contents.read_text("utf-8"))
    targets = {contents.parent / link for link in links}
    assert all(target.exists() for target in targets)
    assert not set(PAGES) - targets - {README, ROOT / "docs/index.md"}


def reference():
    """Each name that docs/api.md asks mkdocstrings for, with the members that it lists."""
    entries = re.findall(
        r"^::: (\S+)(?:\n +options:\n +members: \[(.*?)\])?",
        (ROOT / "docs/api.md").read_text("utf-8"),
        re.DOTALL | re.MULTILINE,
    )
    return {name: set(re.findall(r"\w+", members)) for name, members in entries}


def methods(owner):
    """The public methods and properties that a class or a module itself defines."""
    module = owner.__name__ if inspect.ismodule(owner) else owner.__module__
    return {
        name
        for name, value in vars(owner).items()
        if not name.startswith("_")
        and (
            isinstance(value, property | cached_property | classmethod | staticmethod)
            or (inspect.isfunction(value) and value.__module__ == module)
        )
    }


def public_names(package):
    for name in package.__all__:
        if hasattr(value := getattr(package, name), "__path__"):
            yield from public_names(value)
        else:
            yield f"{package.__name__}.{name}"


def test_reference_has_every_public_name():
    assert not {*public_names(altmin), *public_names(altmin.estimators)} - reference().keys()


@pytest.mark.parametrize(
    "path", [path for path in reference() if not inspect.isfunction(resolve_name(path))]
)
def test_reference_has_every_public_member(path):
    owner, listed = resolve_name(path), reference()[path]
    internal = " ".join(names for ending, names in INTERNAL.items() if path.endswith(f".{ending}"))
    assert not methods(owner) - listed - {"from_archive", "to_archive", *internal.split()}
    # mkdocstrings passes over a member that does not exist.
    source = inspect.getsource(owner)
    assert not [name for name in listed - set(dir(owner)) if not re.search(rf"\b{name}\b", source)]


@pytest.mark.parametrize(
    "path",
    [path for path in reference() if re.match(r"altmin\.(kalman|mixture|completion|estim)", path)],
)
def test_help_explains_every_listed_name(path):
    owner = resolve_name(path)
    package, name = path.rsplit(".", 1)
    assert name in dir(resolve_name(package))
    assert owner.__doc__
    assert not [
        name for name in methods(owner) & reference()[path] if not vars(owner)[name].__doc__
    ]
