"""Every figure is drawn once, at full size, and its numbers are held against the papers."""

import functools
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import stats

import slsforge as sf
from slsforge.cli import main
from slsforge.teach import figures
from slsforge.teach.figures import posik
from slsforge.teach.figures.result import Share

drawn = functools.cache(figures.draw)
TABLE = "runs_within_0.1_of_the_optimum"


def ours(name):
    return {row["quantity"]: row["ours"] for row in drawn(name).tables["published"]}


def test_posiks_four_recipes_differ_only_in_usage_and_reference():
    first, *others = (sf.recipe(name).parts for name in posik.ESTIMATES)
    changed = {slot for other in others for slot in first if other[slot] != first[slot]}
    assert changed == {"usage", "reference"}


@pytest.mark.parametrize(
    ("recipe", "halfway", "last", "center"),
    [
        ("ml-eda", (0, 0), (0, 0), (-2.77, 1.06)),
        ("eda-previous-center", (0, 0.05), (0.52, 0.76), (1, 1)),
        ("eda-best-reference", (0, 0), (0, 0), (-2.15, 1.5)),
        ("eda-discarded", (0.95, 1), (0.98, 1), (1, 1)),
    ],
)
def test_posiks_figure_over_200_runs(recipe, halfway, last, center):
    [row] = [row for row in drawn("posik-figure-1").tables[TABLE] if row["recipe"] == recipe]
    assert halfway[0] <= row["generation_50"].share <= halfway[1]
    assert last[0] <= row["generation_100"].share <= last[1]
    assert row["median_center"] == pytest.approx(center, abs=0.15)


def test_posiks_panels_mark_generations_50_and_100_on_the_path():
    panels = drawn("posik-figure-1").figure.axes
    assert len(panels) == 4
    for axes in panels:
        lines = {line.get_label(): line.get_xydata() for line in axes.lines}
        path = lines["path of the center"]
        np.testing.assert_array_equal(path[0], [-3, 1])
        np.testing.assert_array_equal(lines["generation 50"], path[[50]])
        np.testing.assert_array_equal(lines["generation 100"], path[[100]])


def test_dividing_by_the_number_of_points_costs_the_second_recipe_dearly():
    biased = sf.recipe("eda-previous-center").replace(shape={"divisor": "points"})
    assert 0.26 < posik.experiment(biased, 200, 0).outcome()["generation_100"].share < 0.5


def test_the_sizes_of_the_two_sets_decide_the_outcome():
    rows = {(r["recipe"], r["set"], r["size"]): r for r in drawn("posik-set-sizes").tables[TABLE]}
    for size in (1, 2, 3, 5):
        assert rows["eda-best-reference", "X_B", size]["generation_100"].share > 0.9
    assert rows["eda-best-reference", "X_B", 15]["generation_100"].share == 0
    assert rows["eda-discarded", "X_W", 15]["generation_100"].share > 0.9
    assert rows["eda-discarded", "X_W", 140]["median_distance"] > 1e3


def test_figure_1_shows_points_of_its_three_covariances():
    samples = [axes.lines[0].get_xydata() for axes in drawn("haa-figure-1").figure.axes]
    expected = [np.eye(2), np.diag([0.25, 4]), [[2.125, 1.875], [1.875, 2.125]]]
    for points, covariance in zip(samples, expected, strict=True):
        ratios = np.linalg.eigvals(np.linalg.solve(covariance, points.T @ points / 100))
        assert ratios == pytest.approx([1, 1], abs=0.5)


def test_figure_2_has_a_window_of_fast_progress_and_a_linear_run():
    fastest, rate = ours("haa-figure-2").values()
    assert 700 < fastest.mean < 950
    assert 0.12 < rate.mean < 0.23


def test_figure_3_has_adapted_by_5500_evaluations():
    found = ours("haa-figure-3")
    assert 4000 < found["evaluations until adapted, median run"] <= 5500
    assert found["share of runs adapted by 5500"].share > 0.85
    assert found["axis ratio at 5500"].mean == pytest.approx(1000, rel=0.2)
    assert found["evaluations until σ stops climbing"].mean == pytest.approx(400, rel=0.25)


@pytest.mark.parametrize("name", ["haa-figure-4", "haa-figure-5", "haa-figure-6", "haa-ridge"])
def test_published_numbers_come_out(name):
    for row in drawn(name).tables["published"]:
        assert np.ravel(row["ours"])[0] == pytest.approx(row["published"], rel=0.04)


@pytest.mark.parametrize(
    ("name", "finite_dimension"),
    [
        ("haa-figure-4", 0),
        ("haa-figure-6", 0),
        ("haa-figure-7", 0),
        ("haa-figure-8", 0.08),
        ("haa-figure-9", 0.2),
        ("haa-figure-10", 0.1),
        ("haa-ridge", 0.1),
    ],
)
def test_simulated_points_lie_on_the_curves(name, finite_dimension):
    """Steady states at n of a few hundred keep a bias; see benchmarks/finite_dimension.py."""
    for row in drawn(name).tables["simulated"]:
        mean, error = row["simulated"]
        assert abs(mean - row["theory"]) < 2.2 * error + finite_dimension * row["theory"], row


@pytest.mark.parametrize("hits", [0, 1, 132, 200])
def test_a_shares_interval_is_the_exact_one(hits):
    expected = stats.binomtest(hits, 200).proportion_ci()
    assert Share.of(np.arange(200) < hits) == pytest.approx((hits / 200, *expected))


def test_names():
    assert figures.names(" Pošík") == ["posik-figure-1", "posik-set-sizes"]
    assert figures.names("HAA_figure_10") == ["haa-figure-10"]
    assert {f"haa-figure-{k}" for k in range(1, 11)} < set(figures.names("all"))
    with pytest.raises(ValueError, match="13 figures"):
        figures.draw("all")
    with pytest.raises(ValueError, match="`seed`"):
        figures.draw("haa-figure-1", seed=None)


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", *map(str, arguments)])
    return stop.value.code, *capsys.readouterr()


@pytest.fixture
def drawn_once(monkeypatch):
    monkeypatch.setattr(figures, "draw", lambda name, seed: drawn(name))


def test_the_plain_command_prints_and_saves_posiks_figure(
    drawn_once, capsys, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    code, printed, errors = command(capsys)
    assert (code, errors) == (0, "")
    assert "0.000 [0.000, 0.018]" in printed
    assert len(list((tmp_path / "figures").iterdir())) == 6
    saved = json.loads((tmp_path / "figures/posik-figure-1.json").read_text(encoding="utf-8"))
    assert saved["format"] == 1
    assert set(saved["tables"][TABLE][1]["generation_100"]) == {"share", "low", "high"}


def test_all_writes_every_figure_and_prints_only_json(drawn_once, capsys, tmp_path):
    code, printed, _ = command(capsys, "all", "--out", tmp_path / "a [b]" / "c", "--json")
    results = json.loads(printed)
    assert code == 0
    assert [result["name"] for result in results] == figures.names()
    for result in results:
        png, svg, data = result.pop("files")
        assert imread(png).std() > 0.05
        assert ElementTree.parse(svg).getroot().tag.endswith("svg")
        with open(data, encoding="utf-8") as file:
            assert json.load(file) == result


def test_a_seed_decides_the_files(capsys, tmp_path):
    def pictures(folder, seed):
        command(capsys, "haa-figure-1", "--out", tmp_path / folder, "--seed", seed)
        return [(tmp_path / folder / f"haa-figure-1.{k}").read_bytes() for k in ("png", "svg")]

    assert pictures("a", 3) == pictures("b", 3) != pictures("c", 4)


def test_mistakes_get_one_line_and_leave_nothing(capsys, tmp_path):
    code, _, errors = command(capsys, "haa-fig-3", "--out", tmp_path / "new")
    assert code == 2
    assert "Did you mean 'haa-figure-3'?" in errors
    assert not (tmp_path / "new").exists()

    (tmp_path / "file").write_text("mine")
    code, _, errors = command(capsys, "--out", tmp_path / "file")
    assert code == 2
    assert "Choose another --out" in errors
    assert (tmp_path / "file").read_text() == "mine"
