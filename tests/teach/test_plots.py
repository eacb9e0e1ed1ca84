import io
import re

import numpy as np
import pytest
from PIL import Image

import slsforge as sf
from slsforge import teach
from slsforge.lab import problems


def run(recipe="cma-es", function=problems.sphere, x0=(8.0, 6.0), **options):
    options = {"max_evals": 600, "seed": 1, "vectorized": True, **options}
    return sf.minimize(function, x0, recipe=recipe, history=True, **options)


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


def test_the_four_panels_show_the_history():
    result = run()
    values, center, axes, deviations = teach.plot_run(result).axes
    history = result.history
    np.testing.assert_array_equal(line(values, "best value").get_ydata(), history["best"])
    np.testing.assert_array_equal(line(values, "step").get_xdata(), history["evaluations"])
    for panel, name in ((center, "center"), (axes, "axes"), (deviations, "deviations")):
        np.testing.assert_array_equal(panel.lines[1].get_ydata(), history[name][:, 1])


@pytest.mark.parametrize(
    "options",
    [
        {"function": problems.slope, "max_evals": 3000},
        {"function": lambda x: np.nan * x[:, 0]},
        {"x0": [1.0]},
        {"x0": np.ones(300), "recipe": "lm-ma-es", "max_evals": 100},
    ],
)
def test_odd_runs_can_be_drawn(options):
    assert len(drawn(teach.plot_run(run(**options))).axes[1].lines) <= 40


def test_a_stalled_run_does_not_look_converged():
    (axes,) = teach.plot_progress(run("ml-eda", max_evals=4000)).axes
    assert np.nanmin(axes.lines[0].get_ydata()) > 10


def test_progress_shows_the_median_run_under_the_users_own_label():
    results = [run(seed=seed) for seed in range(3)]
    (axes,) = drawn(teach.plot_progress({r"_$\bad{$": results})).axes
    assert axes.lines[0].get_ydata()[-1] == np.median(
        [result.history["best_so_far"][-1] for result in results]
    )
    assert len(axes.get_legend().get_texts()) == 1


def test_a_trajectory_follows_the_chosen_variables():
    result = run(x0=[8.0, 6.0, 4.0])
    axes = drawn(teach.plot_trajectory(result, problems.sphere, variables=(2, 0))).axes[0]
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), result.history["center"][:, [2, 0]])
    assert axes.get_xlim()[0] < 0 < 4 < axes.get_xlim()[1]


def test_a_diverging_run_leaves_the_view():
    axes = drawn(teach.plot_trajectory(run(function=problems.slope))).axes[0]
    assert np.ptp(axes.get_xlim()) < 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: teach.plot_run(sf.minimize(problems.sphere, [1.0], max_evals=9)), "history=True"),
        (lambda: teach.plot_run(run(max_evals=2)), "no generation"),
        (lambda: teach.plot_run([run(), run()]), r"history.run\(0\)"),
        (lambda: teach.plot_trajectory(run(), variables=(0, 2)), "from 0 to 1"),
        (lambda: teach.plot_trajectory(run(), limits=(0, 1)), "limits"),
        (lambda: teach.animate([]), "no run"),
        (lambda: teach.animate(run(), frames=0), "frames"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("follow", [False, True])
def test_a_gif_runs_to_the_end_of_each_run(tmp_path, follow):
    results = [run("ml-eda", max_evals=1001), run()]
    film = teach.animate(results, problems.sphere, vectorized=True, frames=3, follow=follow)
    with pytest.raises(ValueError, match=r"\.gif or \.html"):
        film.save(tmp_path / "runs.mp5")
    film.save(tmp_path / "runs.GIF")
    with Image.open(tmp_path / "runs.GIF") as image:
        assert image.n_frames == 3
    for axes, result in zip(film.figure.axes, results, strict=True):
        assert f"{result.history['evaluations'][-1]:,} evaluations" in axes.get_title()
        points = result.history["points"][-1, : result.history["selected"][-1]]
        np.testing.assert_array_equal(line(axes, "selected").get_xydata(), points)


def test_the_html_player_needs_no_other_file(tmp_path):
    film = teach.animate({"</script><b>": run()}, frames=2)
    film.save(tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert [file.name for file in tmp_path.iterdir()] == ["run.html"]
    assert page.count("'iVBOR") == 2
    assert not re.search("https?:|<b>", page)
    assert film._repr_html_().startswith("<iframe")


def test_the_player_plays_and_scrubs_in_a_notebooks_frame(browser):
    from playwright.sync_api import expect

    with browser.new_page() as page:
        page.set_content(teach.animate(run(), frames=3)._repr_html_())
        player = page.frame_locator("iframe")
        image, slider = player.locator("img"), player.locator("input")
        expect(slider).to_have_attribute("max", "2", timeout=60_000)
        slider.fill("0")
        expect(player.locator("button")).to_have_text("Play")
        first = image.get_attribute("src")
        player.locator("button").click()
        expect(image).not_to_have_attribute("src", first, timeout=60_000)
