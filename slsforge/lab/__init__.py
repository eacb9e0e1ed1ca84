"""Problems, studies, statistics and automatic design.

The names below load on first use, so that `slsforge.lab.problems` stays quick to import.
"""

from typing import TYPE_CHECKING

from slsforge.core.on_demand import on_demand

if TYPE_CHECKING:
    from slsforge.lab.analysis import views as views
    from slsforge.lab.designer import design as design
    from slsforge.lab.execution import run_study as run_study
    from slsforge.lab.export import export_coco as export_coco
    from slsforge.lab.problems import Problem as Problem
    from slsforge.lab.report import findings as findings
    from slsforge.lab.space import Grid as Grid
    from slsforge.lab.space import Sample as Sample
    from slsforge.lab.store import load_results as load_results
    from slsforge.lab.study import Study as Study
    from slsforge.lab.study_file import load_study as load_study
    from slsforge.lab.study_file import study_names as study_names

_HOMES = {
    "Grid": "space",
    "Problem": "problems",
    "Sample": "space",
    "Study": "study",
    "design": "designer",
    "export_coco": "export",
    "findings": "report",
    "load_results": "store",
    "load_study": "study_file",
    "run_study": "execution",
    "study_names": "study_file",
    "views": "analysis",
}
__all__ = list(_HOMES)
__getattr__ = on_demand(__name__, _HOMES)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
