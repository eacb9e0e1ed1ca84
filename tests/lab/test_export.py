import json
import sys
import urllib.request
import warnings

import numpy as np
import pytest

import slsforge as sf
from slsforge.lab import Study, export_coco, run_study
from slsforge.lab.statistics import TARGETS


@pytest.fixture
def cocopp(monkeypatch, tmp_path):
    """cocopp fetches the index of its online archive on import, unless that fails."""

    def offline(*_):
        raise OSError("tests stay offline")

    monkeypatch.setattr(urllib.request, "urlretrieve", offline)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        __import__("cocopp")
        yield sys.modules["cocopp"]


@pytest.mark.parametrize(
    "numbers",
    [(1, 8, 15, 21), (101, 106, 113, 116, 118, 121, 124, 127, 130)],
    ids=["bbob", "noisy"],
)
def test_expected_running_times_equal_cocopps(cocopp, tmp_path, numbers):
    problems = [f"bbob-f{number}" for number in numbers]
    study = Study(recipes="cma-es", problems=problems, dimensions=[2, 3], instances=5, budget=500)
    out = tmp_path / "with space"
    results = run_study(study, out, workers=1)
    (folder,) = export_coco(study, out)
    data_sets = cocopp.pproc.DataSetList(str(folder))
    assert len(data_sets) == 2 * len(numbers)
    partly_solved = 0
    for data in data_sets:
        case = ("cma-es", f"bbob-f{data.funcId}", data.dim)
        ours = [results.expected_running_time(*case, target) for target in TARGETS]
        np.testing.assert_allclose(ours, data.detERT(TARGETS), rtol=1e-12, err_msg=str(case))
        partly_solved += sum(
            0 < np.isfinite(results.select(*case, t)[0]).sum() < 5 for t in TARGETS
        )
    assert partly_solved > 20


def test_only_a_finished_bbob_study_is_exported(tmp_path):
    with pytest.raises(ValueError, match="Only BBOB"):
        export_coco(Study(recipes="cma-es", problems="sphere"), tmp_path)
    with pytest.raises(ValueError, match="holds no study"):
        export_coco(Study(recipes="cma-es", problems="bbob"), tmp_path)
    with pytest.raises(ValueError, match="Did you mean 'cma-es'"):
        export_coco(Study(recipes="cma-es", problems="bbob"), tmp_path, ["cmaes"])


def test_a_study_of_another_version_is_exported_where_its_runs_repeat(tmp_path):
    sizes = {"problems": "bbob-f1", "dimensions": [2], "instances": 2, "budget": 200}
    run_study(Study(recipes=["xnes", "cma-es"], **sizes), tmp_path, workers=1)
    manifest = json.loads((tmp_path / "study.json").read_text())
    for key in ("recipes", "the code of parts", "batch sizes", "the version of slsforge"):
        manifest["identity"][key] = "another"
    (tmp_path / "study.json").write_text(text := json.dumps(manifest))

    (folder,) = export_coco(Study(recipes="cma-es", **sizes), tmp_path)
    assert list(folder.glob("*.info"))
    changed = sf.recipe("cma-es").replace(name="xnes")
    with pytest.raises(ValueError, match=r"xnes does not repeat .* Another version of slsforge"):
        export_coco(Study(recipes=[changed], **sizes), tmp_path)
    with pytest.raises(ValueError, match="differs from this one in: seed"):
        export_coco(Study(recipes="cma-es", seed=7, **sizes), tmp_path)
    with pytest.raises(ValueError, match=r"recipe in .*snes"):
        export_coco(Study(recipes="snes", **sizes), tmp_path)
    assert (tmp_path / "study.json").read_text() == text
