import json
import subprocess
import sys

import pytest

import slsforge as sf
from slsforge.cli import main

PLUGIN = """
import slsforge as sf

@sf.part("from-a-plugin")
class FromAPlugin(sf.Center):
    "The second best point."

    def next_center(self, state, generation):
        return generation.points[1]
"""


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return exit.value.code, printed.out + printed.err

    return run


def test_list(command):
    assert [row["name"] for row in json.loads(command("list", "--json")[1])] == sf.recipe_names()
    assert "previous-center" in command("list", "--parts")[1]


def test_show(command, tmp_path):
    assert "For n = 40" in command("show", "xnes", "-n", 40)[1]
    (tmp_path / "copy.toml").write_text(command("show", "xnes", "--toml")[1], "utf-8")
    assert sf.recipe(tmp_path / "copy.toml") == sf.recipe("xnes")


def test_diff(command):
    _, printed = command("diff", "ml-eda", "eda-previous-center", "--json")
    assert json.loads(printed) == {"reference": ["selected-mean", "previous-center"]}


def test_a_name_is_neither_markup_nor_a_terminal_command(command, tmp_path):
    (tmp_path / "a.toml").write_text('extends = "xnes"\nname = "[red]x\\u001b[2J"')
    _, printed = command("diff", tmp_path / "a.toml", "cma-es")
    assert "[red]x\\x1b[2J" in printed


def test_a_mistake_is_one_line(command):
    code, printed = command("show", "cma")
    assert (code, printed.count("\n")) == (2, 1)
    assert "Did you mean 'cma-es'" in printed


def test_a_plugin_is_loaded_only_when_asked_for(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "mine.toml").write_text('extends = "cma-es"\ncenter = "from-a-plugin"')
    show = [sys.executable, "-m", "slsforge", "show", "mine.toml"]
    without, with_it = (
        subprocess.run(show + extra, cwd=tmp_path, capture_output=True, text=True)
        for extra in ([], ["--plugin", "mine.py"])
    )
    assert "unknown part 'from-a-plugin'" in without.stderr
    assert "from-a-plugin: The second best point." in with_it.stdout


def test_an_entry_point_registers_parts(tmp_path):
    (tmp_path / "their_parts.py").write_text(PLUGIN)
    (info := tmp_path / "theirs-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[slsforge.parts]\ntheirs = their_parts\n")
    code = "import slsforge as sf; print(sf.recipe('xnes').replace(center='from-a-plugin').center)"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "from-a-plugin\n"


def test_a_broken_plugin_is_reported_with_its_line(command, tmp_path):
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    code, printed = command("list", "--plugin", tmp_path / "broken.py")
    assert code == 2
    assert "ZeroDivisionError" in printed
    assert "line 2" in printed


def test_import_loads_no_heavy_library():
    code = "import sys, slsforge; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "matplotlib", "typer", "rich", "distributed", "optuna"} & set(loaded)
