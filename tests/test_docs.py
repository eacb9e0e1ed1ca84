"""Every example in the README and the manual runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import slsforge as sf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def with_blocks(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@with_blocks("python")
def test_python_examples(page, tmp_path):
    # A process of its own, as a reader has: the parts that a page defines stay out of other tests.
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    command = [sys.executable, "-W", "error::RuntimeWarning", "page.py"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    "text", [text for page in PAGES for text in blocks(page, "toml") if re.match("extends", text)]
)
def test_recipe_examples(text, tmp_path):
    (tmp_path / "example.toml").write_text(text, "utf-8")
    assert sf.recipe(tmp_path / "example.toml").explain()


def test_generated_pages_are_current(tmp_path):
    script = tmp_path / "generate.py"
    script.write_bytes((ROOT / "docs" / "generate.py").read_bytes())
    subprocess.run([sys.executable, script], check=True)
    pages = [page.relative_to(tmp_path) for page in tmp_path.rglob("*.md")]
    stale = [
        p
        for p in pages
        if (tmp_path / p).read_text("utf-8") != (ROOT / "docs" / p).read_text("utf-8")
    ]
    assert pages
    assert not stale, "Run python docs/generate.py"
