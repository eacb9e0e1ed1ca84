"""`np.where` and `np.any` for one truth value per run. NumPy's own are slow on a single run's."""

from typing import Any

import numpy as np


def where(mask: Any, yes: Any, no: Any) -> Any:
    return np.where(mask, yes, no) if mask.ndim else yes if mask else no


def in_any(mask: Any) -> bool:
    return bool(mask.any() if mask.ndim else mask)
