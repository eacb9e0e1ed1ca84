import sys

import pytest

from slsforge.core.register import _registered, load_entry_points


@pytest.fixture(autouse=True)
def _leave_no_trace(monkeypatch, request):
    """Studies register plug-ins and extend the import path; other tests must see neither.

    Nor may a grid or a design here pick up the parts that other test files define.
    """
    load_entry_points()
    monkeypatch.setattr(sys, "path", list(sys.path))
    ours = ("slsforge.", request.module.__name__)
    for slot, known in list(_registered.items()):
        kept = {name: kind for name, kind in known.items() if kind.__module__.startswith(ours)}
        monkeypatch.setitem(_registered, slot, kept)
