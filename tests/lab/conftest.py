import sys

import pytest

from slsforge.core.register import _registered, load_entry_points


@pytest.fixture(autouse=True)
def _leave_no_trace(monkeypatch):
    """Studies register plug-ins and extend the import path; other tests must see neither."""
    load_entry_points()
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setitem(_registered, "center", dict(_registered["center"]))
