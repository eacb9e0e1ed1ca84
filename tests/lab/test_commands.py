import json

import pytest

import slsforge as sf
from slsforge.cli import main

PLUGIN = '''
import slsforge as sf

@sf.part("lab-test-runner-up")
class RunnerUp(sf.Center):
    """The second best point."""

    def next_center(self, state, generation):
        return generation.population.points[1]
'''
CHATTY = """
print("loading")

def loss(x):
    print("evaluating", flush=True)
    if x[0] > 2:
        raise ValueError("too far")
    return x @ x
"""
STUDY = """
recipes = [{ name = "[bold]mine", extends = "csa-es", center = "lab-test-runner-up" }]
problems = ["bbob-f1", { function = "lab_command_loss:loss", start = 1, minimum = 0 }]
dimensions = 2
instances = 2
budget = 60
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(line.split())
        printed = capsys.readouterr()
        assert stopped.value.code == code, printed.err
        return printed.out or printed.err

    return run


def test_a_study_with_a_plug_in_and_an_objective_on_workers(command, tmp_path):
    (tmp_path / "parts.py").write_text(PLUGIN)
    (tmp_path / "lab_command_loss.py").write_text("def loss(x): return x @ x")
    (tmp_path / "s.toml").write_text(STUDY)
    assert "most evaluations: 240" in command("study s.toml --plugin parts.py --dry-run")
    assert not (tmp_path / "s-results").exists()
    assert "[bold]mine" in command("study s.toml --plugin parts.py --workers 2")
    printed = json.loads(command("study s.toml --plugin parts.py --json --coco all"))
    assert printed["evaluations"] == 240
    assert list(printed["findings"]) == ["bbob, n = 2", "functions, n = 2"]
    assert (tmp_path / printed["coco"][0] / "bbobexp_f1.info").exists()


def test_design_writes_its_winner(command):
    line = "design sphere -n 2 --budget 50*n --trials 2 --vary center --workers 1 --out"
    assert "unseen instances" in command(f"{line} a.toml")
    printed = json.loads(command(f"{line} b.toml --json"))
    assert sf.Recipe.from_data(printed["recipe"]) == sf.recipe("a.toml") == sf.recipe("b.toml")


@pytest.mark.parametrize("workers", [1, 2])
def test_what_an_objective_prints_or_raises_stays_out_of_json(
    tmp_path, monkeypatch, capfd, workers
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"lab_chatty_{workers}.py").write_text(CHATTY)
    line = f"design lab_chatty_{workers}:loss -n 2 --budget 12 --trials 2 --vary center --json"
    with pytest.raises(SystemExit):
        main([*line.split(), "--workers", str(workers)])
    printed = capfd.readouterr()
    assert json.loads(printed.out)["trials"] == 2
    assert "ValueError: too far" in printed.err


def test_a_mistake_is_one_line(command, tmp_path):
    (tmp_path / "lab_broken.py").write_text("\n1 / 0")
    assert "ZeroDivisionError" in command("design lab_broken:loss", code=2)
    assert "max_evals is 10,000, but" in command("design sphere --max-evals 1e4", code=2)
    assert "Did you mean 'quick'" in command("study quik", code=2)
    assert "Did you mean 'bbob-separable'" in command("design bbob-seperable", code=2)
