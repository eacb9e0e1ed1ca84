import json

import numpy as np
import pytest
from PIL import Image

import slsforge as sf
from slsforge.cli import main
from slsforge.lab import problems


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as exit:
            main(line.split())
        printed = capsys.readouterr()
        return exit.value.code, printed.out + printed.err

    return run


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("-o out.png", (1000, 700)),
        ("-o out.PNG --versus csa-es --runs 3 --noise 0.1", (640, 400)),
        ("-o out.png --kind trajectory", (470, 390)),
        ("-o out.gif --versus cma-es --frames 2", (608, 312)),
    ],
)
def test_the_picture_suits_the_file_and_the_runs(command, options, size):
    assert command(f"plot cma-es sphere --max-evals 200 {options}")[0] == 0
    with Image.open(options.split()[1]) as image:
        np.testing.assert_allclose(image.size, size, atol=1)


def test_a_users_objective_is_never_called_outside_its_bounds(command, tmp_path):
    (tmp_path / "boxed.py").write_text("def f(x):\n    assert 1 <= min(x)\n    return x @ x\n")
    line = "plot cma-es boxed.py:f -n 2 --bounds 1:3 --max-evals 60 --kind trajectory -o out.svg"
    assert command(f"{line} --contours") == (0, "Wrote out.svg\n")


def test_diagnose_saves_and_tries_the_changed_recipe(command):
    line = "diagnose ml-eda sphere --x0 10,10 --seed 1 --max-evals 6000 --try -o fixed.toml"
    report = json.loads(command(f"{line} --json")[1])
    assert (report["cause"], report["tried"]["cause"]) == ("collapse", None)
    assert report["tried"]["fun"] < 1e-8 < 1 < report["fun"]
    assert sf.recipe("fixed.toml") == sf.recipe("eda-previous-center")
    assert "exists already" in command(line)[1]


def test_both_read_a_checkpoint_and_leave_it_alone(command, tmp_path):
    assert command("run ml-eda sphere --x0 10,10 --history --checkpoint run.npz")[0] in (0, 1)
    saved = (tmp_path / "run.npz").read_bytes()
    assert "Revisit Q8" in command("diagnose --checkpoint run.npz")[1]
    assert command("plot --checkpoint run.npz -o run.pdf")[0] == 0
    assert (tmp_path / "run.npz").read_bytes() == saved
    sf.minimize(problems.sphere, [1.0], max_evals=20, checkpoint="bare.npz")
    assert "holds no history" in command("diagnose --checkpoint bare.npz")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("plot cma-es -o a.png", "a recipe and a problem"),
        ("plot cma-es sphere -o a.txt", ".png"),
        ("plot cma-es sphere -o nowhere/a.png", "no folder"),
        ("plot cma-es sphere -o a.gif --runs 3", "--kind progress"),
        ("plot cma-es sphere -o a.png --kind run --versus xnes", "one run"),
        ("plot cma-es sphere -o a.gif --variables 0 5", "from 0 to 1"),
        ("diagnose --checkpoint a.npz --seed 0", "runs nothing"),
        ("diagnose cma-es math:sqrt -n 2", 'slsforge: "math:sqrt" raised TypeError'),
    ],
)
def test_mistakes_are_named(command, line, words):
    code, text = command(line)
    assert code == 2
    assert words in text
