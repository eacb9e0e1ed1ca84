"""Whatever an objective computes with belongs to the study."""

import sys
import textwrap

import pytest

from slsforge.lab.identity import digest
from slsforge.lab.problems import import_function

FILES = {
    "lab_deep.py": "VALUE = {value}",
    "lab_near.py": "import lab_deep\ndef inner(x): return x * lab_deep.VALUE",
    "lab_late/__init__.py": "",
    "lab_late/data.py": "VALUE = {value}",
    "lab_model.py": """
        import dataclasses, tempfile, types
        import numpy as np, scipy.interpolate, scipy.sparse, scipy.stats
        import lab_near

        @dataclasses.dataclass(slots=True)
        class Slotted:
            value: float

        SETTINGS, SLOTTED = types.SimpleNamespace(value={value}), Slotted({value})
        SPLINE = scipy.interpolate.CubicSpline([0, 1, 2], [0, {value}, 1])
        SPARSE = scipy.sparse.csr_array([[{value}]])
        LAW, RANDOM, FILE = scipy.stats.norm(), np.random.default_rng(), tempfile.TemporaryFile()
        LAW.random_state = np.random.RandomState()
        FILE.close()

        def through_two_modules(x): return lab_near.inner(x)
        def import_in_the_body(x):
            from lab_late import data
            return data.VALUE
        def namespace(x): return SETTINGS.value
        def slots(x): return SLOTTED.value
        def spline(x): return SPLINE(x)
        def sparse(x): return SPARSE @ x
        def handles(x):
            try:
                import lab_missing
            except ImportError:
                return LAW.rvs() + RANDOM.normal() + FILE.closed
    """,
}


@pytest.fixture
def started(tmp_path, monkeypatch):
    """The digest of an objective as a new process would find it."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "lab_late").mkdir()

    def start(name, value):
        for file, text in FILES.items():
            (tmp_path / file).write_text(textwrap.dedent(text).format(value=value))
        found = digest(import_function(f"lab_model:{name}", tmp_path))
        for module in [one for one in sys.modules if one.startswith("lab_")]:
            del sys.modules[module]
        return found

    return start


@pytest.mark.parametrize(
    "name", ["through_two_modules", "import_in_the_body", "namespace", "slots", "spline", "sparse"]
)
def test_a_changed_number_is_seen(started, name):
    assert started(name, 1.5) == started(name, 1.5) != started(name, 2.5)


def test_what_differs_at_every_start_is_no_change(started):
    assert started("handles", 1.5) == started("handles", 2.5)


class Node:
    def __init__(self, load):
        self.load, self.neighbours = load, []


@pytest.mark.parametrize("kind", [list, set])
def test_a_mesh_of_objects_that_refer_to_each_other(kind):
    def mesh(load):
        nodes = [Node(float(index)) for index in range(1500)]
        for index, node in enumerate(nodes):
            node.neighbours = kind(nodes[max(0, index - 2) : index + 3])
        nodes[700].load = load
        return nodes

    assert digest(mesh(1.0)) == digest(mesh(1.0)) != digest(mesh(2.0))
