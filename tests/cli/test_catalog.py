import json
import os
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
    code = "import sys, slsforge; slsforge.minimize; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "matplotlib", "typer", "rich", "distributed", "optuna"} & set(loaded)


def test_the_command_starts_without_the_engine():
    code = "import sys, slsforge.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"slsforge.core.loop", "slsforge.parts"} & set(loaded)


def test_a_part_is_checked_against_the_built_in_ones_whatever_was_imported_first():
    code = """
from slsforge.core.part import part
from slsforge.core.slots import Usage
part("selected")(type("Mine", (Usage,), {}))
"""
    ran = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    assert "'selected' exists already, as slsforge.parts" in ran.stderr


def shell(*arguments, environment=(), **options):
    variables = {**os.environ, "PYTHONUNBUFFERED": "", **dict(environment)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([sys.executable, "-m", "slsforge", *arguments], env=variables, **options)


def test_one_talkative_file_holds_parts_and_objective_and_imports_its_neighbour(tmp_path):
    (tmp_path / "neighbour.py").write_text("print('hello')")
    (tmp_path / "both.py").write_text(f"import neighbour{PLUGIN}\ndef f(x): return x @ x")
    plugin = ("--plugin", tmp_path / "both.py", "--json")
    assert "from-a-plugin" in str(json.loads(shell("list", "--parts", *plugin).stdout))
    run = ("run", "xnes", "both.py:f", "-n2", "--budget=20", "--set", "center=from-a-plugin")
    assert json.loads(shell(*run, *plugin, cwd=tmp_path).stdout)["nfev"] == 20


def test_a_part_that_raises_is_reported_with_its_line(command, tmp_path):
    faulty = PLUGIN.replace("from-a-plugin", "faulty-plugin").replace("points", "pints")
    (tmp_path / "faulty.py").write_text(faulty)
    options = ("--set", "center=faulty-plugin", "--plugin", tmp_path / "faulty.py")
    assert "faulty.py, line 9)" in command("run", "xnes", "sphere", *options)[1]


def test_output_in_an_encoding_with_no_greek(tmp_path):
    narrow = {"PYTHONIOENCODING": "cp1252"}
    assert b"Q8 reference" in shell("show", "xnes", environment=narrow).stdout
    (tmp_path / "a.toml").write_text('extends = "xnes"\nname = "Pošík λ"', "utf-8")
    printed = shell("show", tmp_path / "a.toml", "--toml", environment=narrow).stdout
    assert "Pošík λ" in printed.decode("utf-8")


def test_a_closed_pipe_ends_the_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    ended = shell("diff", "xnes", "snes", "--json", stdout=writing)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (1, b"")


def test_version(command):
    assert command("--version")[1].startswith("slsforge 0.")


def test_a_name_without_quotes_gets_a_hint(command, tmp_path):
    (tmp_path / "a.toml").write_text("extends = xnes")
    assert "needs straight quotes" in command("show", tmp_path / "a.toml")[1]
