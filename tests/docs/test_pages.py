"""The pages are current and whole, and their links and configurations work."""

import re
import runpy
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fairmon.auditing.compliance.rules import ADVERSE_IMPACT, COLUMNS
from fairmon.config.methods import METHODS
from fairmon.config.project import project_from
from fairmon.config.schema import json_schema
from fairmon.ingest.fates import Fate
from fairmon.metrics.estimates import METRICS
from fairmon.monitor.prometheus import GAUGES
from tests.docs.manual import DOCS, PAGES, ROOT, blocks

NEEDED = {"predictions": "a", "id": "id", "time": "t", "score": "s", "label": "y", "groups": ["race"], "favorable": 1}
IN_PLACE_OF = {"class_scores": ["score", "favorable"], "group_probabilities": ["groups"]}


def test_the_generated_reference_is_current():
    for name, text in runpy.run_path(str(DOCS / "generate.py"))["pages"]().items():
        assert (DOCS / "reference" / name).read_text() == text, "Run python docs/generate.py."


def test_every_link_leads_somewhere_and_every_page_is_reached():
    broken, reached = [], {ROOT / "README.md"}
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            reached.add(target)
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert broken == []
    assert [page for page in PAGES if not reached & {page, page.parent}] == []


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_every_configuration_fits_the_schema_and_loads():
    texts = [text for page in PAGES for text in blocks(page, "toml")]
    texts += [path.read_text() for folder in ("fairmon", "examples") for path in (ROOT / folder).rglob("*.toml")]
    assert len(texts) > 10
    schema = Draft202012Validator(json_schema())
    for text in texts:
        # Many show only some of a monitor's keys, and some leave out its header.
        written = tomllib.loads(text)
        document = {key: written.pop(key) for key in schema.schema["properties"] if key in written}
        document.setdefault("monitors", {"m": written})
        replaced = {key for name, keys in IN_PLACE_OF.items() if name in text for key in keys}
        needed = {key: value for key, value in NEEDED.items() if key not in replaced}
        document["defaults"] = needed | document.get("defaults", {})
        schema.validate(document)
        assert project_from(Path(), document).mistakes == {}, text


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("methods/verdicts.md", METRICS),
        ("reference/arrival.md", Fate),
        ("reference/outputs.md", COLUMNS[ADVERSE_IMPACT]),
        ("reference/python.md", METHODS),
        ("reference/running.md", [f"fairmon_{gauge}" for gauge in GAUGES]),
    ],
)
def test_a_page_has_every_name(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize(
    "package", ["checks", "config", "explain", "flows", "interventions", "metrics", "registry", "report", "study"]
)
def test_every_public_python_name_is_documented(package):
    text = (DOCS / "reference/python.md").read_text()
    assert [name for name in import_module(f"fairmon.{package}").__all__ if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_architecture_names_real_files_and_the_layers_in_order():
    text = (DOCS / "architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/.]*)`", text)
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "fairmon" / path).exists())] == []
    (contract, *_) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    modules = [name for layer in contract["layers"] for name in layer.split(" | ")]
    packages = [name for name in modules if not (ROOT / "fairmon" / f"{name}.py").exists()]
    assert re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))) == packages
