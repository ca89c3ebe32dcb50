"""A monitor's folder `gx`: a file data context of Great Expectations, with the suites and their latest results.

It is written from the store's tables, which hold only counts, so no row can reach it. That needs no import of
Great Expectations, and a folder that was lost is whole again after the next run.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from fairmon.config import Monitor
from fairmon.config.clock import epoch_seconds, show_window
from fairmon.config.suite import SuiteFile
from fairmon.incidents.suite.causes import UNEXPECTED
from fairmon.sql import literal, query
from fairmon.store.layout import GX_FOLDER, write_whole
from fairmon.store.private import Store
from fairmon.text import fingerprint

FAIRNESS, OWN = "fairness", "incoming_rows"  # the names of the suites
RESULTS, SITE = "uncommitted/validations", "uncommitted/data_docs/local_site"
OUTDATED = "uncommitted/data_docs_outdated"  # while this file exists, Data Docs lack a change
# Of runs, of windows, and of windows that failed. The tables keep all.
_MOST_KEPT = 10
Document = dict[str, Any]


def keep_validation_results(store: Store, monitor: Monitor) -> None:
    folder, documents = store.own_folder / GX_FOLDER, dict(_of_fairness(store, monitor))
    if monitor.own_suite:
        documents |= _of_own_suite(store, monitor, monitor.own_suite)
    texts = {folder / path: json.dumps(each, indent=2, sort_keys=True) for path, each in documents.items()}
    present = {path for name in (FAIRNESS, OWN) for path in (folder / RESULTS / name).rglob("*.json")}
    suites = {path for name in (FAIRNESS, OWN) if (path := folder / "expectations" / f"{name}.json").exists()}
    # A result's name follows from what it says.
    current = present | {path for path in suites if path.read_text(encoding="utf-8") == texts.get(path)}
    new, old = texts.keys() - current, (present | suites) - texts.keys()
    if not (settings := folder / "great_expectations.yml").exists():
        write_whole(settings, json.dumps(_settings(), indent=2), mode=0o600)  # JSON is YAML too.
    if new or old:
        write_whole(folder / OUTDATED, "", mode=0o600)
    for path in new:
        write_whole(path, texts[path], mode=0o600)
    for path in [*old, *(page_of(folder, path) for path in old)]:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            for emptied in path.parents[:2] if path.parent.name != "expectations" else ():
                emptied.rmdir()


def page_of(folder: Path, file: Path) -> Path:
    """In Data Docs, for the file of a result or a suite."""
    return folder / SITE / file.relative_to(folder).as_posix().removeprefix("uncommitted/").replace(".json", ".html")


def needs_data_docs(store: Store, monitor: Monitor) -> bool:
    """They take a while, so without a suite of the user's own they are kept only once someone has built them."""
    folder = store.own_folder / GX_FOLDER
    if not (folder / SITE / "index.html").exists():
        return bool(monitor.suite) and folder.exists()
    return (folder / OUTDATED).exists()


def _of_fairness(store: Store, monitor: Monitor) -> Iterator[tuple[str, Document]]:
    latest = f"kwargs NOT NULL QUALIFY dense_rank() OVER (ORDER BY run_at DESC) <= {_MOST_KEPT}"
    rows = store.records(f"FROM own(suite_results) WHERE {latest} ORDER BY run_at, class_name, check_name")
    for row in rows:
        kwargs = json.loads(row["kwargs"])
        row["config"] = _config(row["expectation"], kwargs, description=kwargs.pop("description"))
    if rows:
        yield _suite(
            FAIRNESS, list({r["check_name"]: r["config"] for r in rows if r["run_at"] == rows[-1]["run_at"]}.values())
        )
    for (run_at, class_name), of_run in groupby(rows, itemgetter("run_at", "class_name")):
        own = list(of_run)
        results = [
            _result(
                row["config"],
                row["success"],
                {
                    "observed_value": {status: row[f"n_{status}"] for status in ("fail", "inconclusive", "pass")},
                    "details": {"failing_groups": row["failing_groups"]},
                },
            )
            for row in own
        ]
        first, last = (show_window(own[0][end], monitor) for end in ("first_window", "last_window"))
        about = {"data_asset_name": "check_results", "windows": f"{first} to {last}"}
        about |= {"class": class_name} if class_name else {}
        about |= {f"fail {r['check_name']}": "; ".join(r["failing_groups"]) for r in own if r["failing_groups"]}
        yield _validation(FAIRNESS, "verdicts", _in_utc(run_at, monitor), about, results)


def _of_own_suite(store: Store, monitor: Monitor, suite: SuiteFile) -> Iterator[tuple[str, Document]]:
    configs = [_config(e.type, e.kwargs, severity=e.severity, description=e.description) for e in suite.expectations]
    yield _suite(OWN, configs)
    rows = store.records(query("latest_expectation_results", suite=literal(suite.digest), most=str(_MOST_KEPT)))
    for start, of_window in groupby(rows, itemgetter("window_start")):
        own = list(of_window)
        results = [
            _result(configs[row["number"] - 1], row["success"], _counts(row, monitor.min_cell), row["cause"])
            for row in own
            if row["success"] is not None
        ]
        about = {"data_asset_name": "predictions", "window": show_window(start, monitor)}
        about |= {f"expectation {r['number']}": f"undecided: {r['cause']}" for r in own if r["success"] is None}
        if results:
            name = f"{start:%Y-%m-%dT%H}" if monitor.window == "hour" else f"{start:%Y-%m-%d}"
            yield _validation(OWN, name, _in_utc(start, monitor), about, results)


def _counts(row: Mapping[str, Any], min_cell: int) -> Document:
    """None that is of fewer than `min_cell` rows, even by subtraction."""
    n_rows, n_unexpected = row["n_rows"], row["n_unexpected"]
    if n_rows < min_cell:
        return {}
    if n_unexpected is None or any(0 < n < min_cell for n in (n_unexpected, n_rows - n_unexpected)):
        return {"element_count": n_rows}
    return {
        "element_count": n_rows,
        "unexpected_count": n_unexpected,
        "unexpected_percent": 100 * n_unexpected / n_rows,
    }


def _config(kind: str, kwargs: Document, **further: str | None) -> Document:
    return {"type": kind, "kwargs": kwargs, "meta": {}} | {key: value for key, value in further.items() if value}


def _suite(name: str, configs: Sequence[Document]) -> tuple[str, Document]:
    listed = [config | {"id": str(uuid5(NAMESPACE_OID, f"{name} {k}"))} for k, config in enumerate(configs)]
    document = {"name": name, "id": str(uuid5(NAMESPACE_OID, name)), "expectations": listed, "meta": _meta()}
    return f"expectations/{name}.json", document


def _result(config: Document, success: bool, result: Document, cause: str | None = None) -> Document:
    if config["type"].endswith("ordered_list"):
        result = result | {"observed_value": "--"}  # Without one, Data Docs leave out the whole page.
    message = None if cause == UNEXPECTED else cause
    error = {"raised_exception": bool(message), "exception_message": message, "exception_traceback": message and ""}
    return {"expectation_config": config, "success": success, "result": result, "exception_info": error, "meta": {}}


def _validation(
    suite: str, run_name: str, time: datetime, about: Document, results: Sequence[Document]
) -> tuple[str, Document]:
    n_met = sum(result["success"] for result in results)
    run_id = {"run_name": run_name, "run_time": time.isoformat()}
    document = {
        "suite_name": suite,
        "success": n_met == len(results),
        "results": results,
        "suite_parameters": {},
        "statistics": {
            "evaluated_expectations": len(results),
            "successful_expectations": n_met,
            "unsuccessful_expectations": len(results) - n_met,
            "success_percent": 100 * n_met / len(results),
        },
        "meta": _meta() | {"run_id": run_id, "batch_spec": about},
    }
    return f"{RESULTS}/{suite}/{run_name}/{time:%Y%m%dT%H%M%S.%fZ}/{fingerprint(document)}.json", document


def _in_utc(time: datetime, monitor: Monitor) -> datetime:
    return datetime.fromtimestamp(epoch_seconds(time, monitor.timezone), UTC)


@cache
def _meta() -> Document:
    return {"great_expectations_version": version("great_expectations")}


def _settings() -> Document:
    """The usual stores, and a site that is drawn by fairmon's view whoever builds it."""

    def files(path: str) -> Document:
        return {"store_backend": {"class_name": "TupleFilesystemStoreBackend", "base_directory": f"{path}/"}}

    view = {"view": {"module_name": "fairmon.checks.data_docs", "class_name": "OfflinePageView"}}
    stores = {
        "expectations_store": {"class_name": "ExpectationsStore"} | files("expectations"),
        "validation_results_store": {"class_name": "ValidationResultsStore"} | files(RESULTS),
        "checkpoint_store": {"class_name": "CheckpointStore"} | files("checkpoints"),
    }
    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"} | view,
        "site_section_builders": {"expectations": view, "validations": view, "profiling": "None"},
    }
    return {
        "config_version": 4,
        "config_variables_file_path": "uncommitted/config_variables.yml",
        "stores": stores,
        **{f"{name}_name": name for name in stores},
        "data_docs_sites": {"local_site": site | files(SITE)},
    }
