"""What is built from the repository, and that it works away from it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def built(builder, source, folder):
    (path,) = builder(str(source)).build(directory=str(folder), versions=["standard"])
    return path


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The unpacked sdist."""
    folder = tmp_path_factory.mktemp("sdist")
    with tarfile.open(built(SdistBuilder, ROOT, folder)) as sdist:
        sdist.extractall(folder / "unpacked", filter="data")
    return next((folder / "unpacked").iterdir())


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    return built(WheelBuilder, source, tmp_path_factory.mktemp("wheel"))


def test_the_sdist_holds_no_junk(source):
    names = {path.name for path in source.rglob("*")}
    assert {"LICENSE", "CHANGELOG.md", "requirements.lock"} <= names
    assert not {"__pycache__", ".venv", ".ci", "uv.lock", "demo-out", "summary.json"} & names


def test_the_wheel_holds_both_packages_whole(wheel):
    packed = set(zipfile.ZipFile(wheel).namelist())
    wanted = {
        path.relative_to(ROOT / folder).as_posix()
        for folder in ("core", "stream")
        for path in (ROOT / folder).rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert {name for name in packed if ".dist-info/" not in name} == wanted
    assert {"trustream/py.typed", "trustream_core/py.typed", "trustream/report/page.html"} <= packed
    assert any(name.endswith("licenses/LICENSE") for name in packed)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_with_the_required_dependencies_alone(origin, wheel, tmp_path):
    uv = shutil.which("uv") or ROOT / ".tools/bin/uv"
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    package = wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    for command in (
        [uv, "venv", "--python", sys.executable, "venv"],
        [uv, "pip", "install", "--python", "venv", package],
        ["venv/bin/trustream", "demo"],
        ["venv/bin/trustream", "predict", "u1", "u2", "--state", "demo-out/state"],
    ):
        subprocess.run(command, cwd=tmp_path, env=variables, check=True)
    assert json.loads((tmp_path / "demo-out/summary.json").read_text())["auc"] > 0.7
    assert "Map of users" in (tmp_path / "demo-out/report.html").read_text()
