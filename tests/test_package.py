import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {file.parent.relative_to(ROOT) for file in (ROOT / "slsforge").rglob("*.py")}
    assert {".".join(folder.parts) for folder in folders} <= set(listed["packages"])


def test_ci_runs_the_readmes_test_command():
    (command,) = (
        line for line in (ROOT / "README.md").read_text("utf-8").splitlines() if "/pytest" in line
    )
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")
