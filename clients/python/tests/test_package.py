"""The package as users get it, and the manual's snippets as they are printed."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import agents
import pytest
import urllib3
from langchain_core.language_models import FakeListChatModel
from servers import service

from threadkeep import Threadkeep, types

PACKAGE = Path(__file__).parents[1]
DOCS = PACKAGE.parents[1] / "docs"


@pytest.fixture
def keyless():
    with service() as url:
        yield url


def snippets(page, url):
    text = page.read_text().replace("http://127.0.0.1:8080", url)
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def test_the_wheel_works_outside_the_checkout(keyless, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "build", "--outdir", tmp_path, PACKAGE)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "pip", "--python", python, "install", *tmp_path.glob("*.whl"))
    [snippet] = snippets(PACKAGE / "README.md", keyless)
    assert run(python, "-c", snippet) == "[{'role': 'user', 'content': 'Hello'}]\n"
    assert list(tmp_path.glob("venv/lib/*/site-packages/threadkeep/py.typed"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("page", "position", "stored"),
    [("python", 0, 2), ("python", 1, 2), ("python", 2, 2), ("openai", 0, 1), ("openai", 1, 2)],
)
async def test_the_manuals_snippets_run(keyless, model, monkeypatch, page, position, stored):
    monkeypatch.setenv("THREADKEEP_URL", keyless)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    snippet = snippets(DOCS / f"{page}.md", keyless)[position]
    given = {"agent": agents.Agent(name="Assistant"), "model": FakeListChatModel(responses=["Hi"])}
    running = eval(compile(snippet, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), given)
    if inspect.isawaitable(running):
        await running
    [session] = Threadkeep().user("ada").sessions()
    assert session["messageCount"] == stored


@pytest.mark.parametrize(
    ("ours", "schema"),
    [
        (types.SessionInfo, "Session"),
        (types.SessionPage, "SessionList"),
        (types.Written, "WriteResult"),
        (types.Entry, "Entry"),
        (types.Context, "Context"),
        (types.Memory, "Memory"),
        (types.Hit, "Hit"),
        (types.SearchResult, "SearchResult"),
        (types.ImportReport, "ImportReport"),
        (types.ImportResult, "ImportResult"),
        (types.Erased, "Erased"),
    ],
)
def test_results_are_typed_as_the_service_describes_them(url, ours, schema):
    schemas = urllib3.request("GET", f"{url}/openapi.json").json()["components"]["schemas"]
    assert set(ours.__annotations__) == set(schemas[schema]["properties"])
