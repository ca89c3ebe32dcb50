import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

# Before anything imports Prefect: no telemetry, and never the developer's own server or history.
for name in [name for name in os.environ if name.startswith("PREFECT_")]:
    del os.environ[name]
PREFECT_HOME = tempfile.TemporaryDirectory(prefix="fairmon-tests-")
os.environ |= {"PREFECT_HOME": PREFECT_HOME.name, "DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
os.environ["XDG_STATE_HOME"] = f"{PREFECT_HOME.name}/state"
# Test processes share the cores, and XGBoost's threads spin while they wait for one.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest_plugins = ["tests.receivers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHARED = Path(os.environ.get("FAIRMON_SHARED", Path(__file__).parents[2] / "shared"))


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        program, module = mark.kwargs.get("program"), mark.kwargs.get("module")
        for name, present in ((program, program and shutil.which(program)), (module, module and find_spec(module))):
            if name and not present:
                (pytest.fail if os.environ.get("FAIRMON_REQUIRE_ALL") else pytest.skip)(f"needs {name}")


def pytest_unconfigure():
    PREFECT_HOME.cleanup()


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public datasets: set FAIRMON_SHARED")
    return SHARED


@pytest.fixture(scope="session")
def prefect():
    from fairmon.flows import prefect_server

    with prefect_server():
        yield


@pytest.fixture
def project(tmp_path):
    """`refresh()` needs nothing more. `run()` needs the fixture `prefect` too."""
    from tests.support import Project

    return Project(tmp_path / "project")
