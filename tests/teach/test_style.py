import matplotlib
import numpy as np

from slsforge.teach import style


def test_outlines_lie_at_the_asked_mahalanobis_distance():
    rng = np.random.default_rng(0)
    roots, centers = rng.normal(size=(5, 2, 2)), rng.normal(size=(5, 2))
    outlines = style.ellipse_outline(centers, roots @ roots.mT, deviations=2)
    whitened = np.linalg.solve(roots, (outlines - centers[:, None]).mT)
    np.testing.assert_allclose(np.linalg.norm(whitened, axis=1), 2)


def test_a_singular_covariance_gives_a_flat_ellipse():
    outline = style.ellipse_outline([0, 0], [[1, 1], [1, 1 - 1e-16]])
    np.testing.assert_allclose(outline[:, 0], outline[:, 1], atol=1e-7)


def test_ellipses_takes_one_or_a_stack():
    _, [axes] = style.panels()
    assert len(style.ellipses(axes, [0, 0], np.eye(2), edgecolors=style.RED).get_paths()) == 1
    assert len(style.ellipses(axes, np.zeros((3, 2)), np.eye(2)).get_paths()) == 3


def test_contours_follow_the_function_and_skip_invalid_values():
    def half_a_bowl(points):
        return np.where(points[:, 0] > 0, points[:, 0] ** 2 + 4 * points[:, 1] ** 2, np.nan)

    _, [axes] = style.panels()
    lines = style.contours(axes, half_a_bowl, (-1, 2), (-1, 1), levels=5)
    assert len(lines.levels) == 5
    for level, path in zip(lines.levels, lines.get_paths(), strict=True):
        np.testing.assert_allclose(half_a_bowl(path.vertices), level, rtol=0.02)


def test_a_users_dollars_are_drawn_as_text():
    figure, [axes] = style.panels()
    axes.set_title(style.literal(r"$\nonsense$"))
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_global_settings_are_left_alone():
    before = dict(matplotlib.rcParams)
    style.panels(2, 2)
    assert dict(matplotlib.rcParams) == before
