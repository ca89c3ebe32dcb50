"""What a wheel holds, and what it asks for. .ci/run also installs one and runs the demo."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = {"fairmon": "fairmon", "checks": "fairmon/checks", "flows": "fairmon/flows", "sql": "fairmon/sql"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.needs(module="setuptools")
def test_the_wheel_holds_every_file_of_the_source_and_no_other(tmp_path):
    for folder in (*FOLDERS, "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        f"{installed}/{path.relative_to(tmp_path / folder).as_posix()}"
        for folder, installed in FOLDERS.items()
        for path in (tmp_path / folder).rglob("[!.]*")
        if path.is_file() and path.suffix != ".pyc"
    }
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(*(tmp_path / "dist").glob("*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert {
        "fairmon/py.typed",
        "fairmon/report/page/assets/page.js",
        "fairmon/sql/published/10_results.sql",
    } <= expected


def imported(*folders):
    found = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                found.add(getattr(node, "module", node.names[0].name).partition(".")[0])
    own = {"fairmon", "tests", "benchmarks", "simulated", "_typeshed"}
    # An extra that is not installed is known by its module's name.
    providers = packages_distributions() | {"mlflow": ["mlflow-skinny"], "py4j": ["pyspark"]}
    return names(providers.get(module, [module])[0] for module in found - own - sys.stdlib_module_names)


def names(requirements):
    return {re.match(r"[\w-]+", text)[0].lower().replace("_", "-") for text in requirements}


def test_what_is_imported_is_declared_and_the_other_way_round():
    extras = {name: names(listed) for name, listed in PROJECT["optional-dependencies"].items()}
    required, for_users = (
        names(PROJECT["dependencies"]),
        [listed for name, listed in extras.items() if name not in ("dev", "ci")],
    )
    source = imported(*FOLDERS)
    assert source - required.union(*for_users) == set()
    assert required - source == {"plotly", "tzdata"}  # only their data is read
    assert imported("tests", "examples") - required.union(*extras.values()) == set()
    assert [text for text in PROJECT["dependencies"] if ">=" not in text] == []
