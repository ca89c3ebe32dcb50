"""Whom to tell that a monitor cannot run, even when its configuration cannot be read."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fairmon.config import Project
from fairmon.config.alerts import Alerts
from fairmon.config.document import read_document
from fairmon.config.project import alerts_as_written
from fairmon.errors import InputError
from fairmon.incidents.alerts.receivers import url_key
from fairmon.incidents.alerts.text import fingerprint
from fairmon.monitor.spare import spare_folder, write_whole

# How `fairmon serve` hands its runs the URLs that it last read. They stay in memory.
URLS_VARIABLE = "FAIRMON_SERVED_URLS"
_WITHOUT_SECRETS = re.compile(r"(\w+://)?(\$\{\w+\}|[/:@])+")
_URL_IN_TEXT = re.compile(r"""(?:\w+://|\$\{\w+\})[^\s"']*""")


@dataclass(frozen=True)
class Contact:
    """All that an alarm needs to know of a monitor."""

    name: str
    store: Path
    timezone: str = "UTC"
    urls: tuple[str, ...] = field(default=(), repr=False)
    prometheus_file: Path | None = None

    @classmethod
    def of(cls, project: Project, name: str) -> "Contact":
        monitor = project.monitor(name)
        file = _prometheus_file(project.folder, name, monitor.alerts)
        return cls(name, project.store, monitor.timezone, monitor.alerts.urls, file)


def remember_contacts(project: Project) -> None:
    """Note each monitor's last good settings. A URL that may hold a secret is noted by its hash alone."""
    if project.config is None:
        return
    before = _noted(project.config)
    noted = {name: before[name] for name in project.mistakes if name in before}
    for name in project.monitors:
        contact = Contact.of(project, name)
        noted[name] = {
            "store": str(contact.store),
            "timezone": contact.timezone,
            "url_keys": [url_key(url) for url in contact.urls],
            "urls": [url for url in contact.urls if _WITHOUT_SECRETS.fullmatch(url.strip())],
            "prometheus_file": contact.prometheus_file and str(contact.prometheus_file),
        }
    if noted != before:
        # A run must not fail for want of this.
        with suppress(OSError):
            write_whole(_note_path(project.config), json.dumps(noted), mode=0o600)


def hand_on_urls(project: Project) -> None:
    urls = {*_handed_urls(), *(url for monitor in project.monitors.values() for url in monitor.alerts.urls)}
    os.environ[URLS_VARIABLE] = json.dumps(sorted(urls))


def last_good_contacts(config: Path) -> dict[str, Contact]:
    """For a configuration with mistakes: each monitor as it last was, or else as far as it can be read now."""
    config = config.parent.resolve() / config.name
    contacts, at_hand = _as_written(config), [*_handed_urls(), *_urls_in_text(config)]
    for name, noted in _noted(config).items():
        by_key = {url_key(url): url for url in [*at_hand, *noted["urls"]]}
        urls = tuple(by_key[key] for key in noted["url_keys"] if key in by_key)
        file = Path(noted["prometheus_file"]) if noted["prometheus_file"] else None
        last_good = Contact(name, Path(noted["store"]), noted["timezone"], urls, file)
        contacts[name] = replace(last_good, urls=contacts[name].urls) if name in contacts and not urls else last_good
    return contacts


def _as_written(config: Path) -> dict[str, Contact]:
    try:
        document = read_document(config)
    except InputError:
        return {}
    store = config.parent / Path(str(document.get("store", "store"))).expanduser()
    return {
        name: Contact(name, store, urls=alerts.urls, prometheus_file=_prometheus_file(config.parent, name, alerts))
        for name, alerts in alerts_as_written(document).items()
    }


def _prometheus_file(folder: Path, name: str, alerts: Alerts) -> Path | None:
    if alerts.prometheus_dir is None:
        return None
    return folder / Path(alerts.prometheus_dir).expanduser() / f"fairmon_{name}.prom"


def _urls_in_text(config: Path) -> list[str]:
    try:
        found = _URL_IN_TEXT.findall(config.read_text(encoding="utf-8", errors="replace"))
    except OSError:
        return []
    # The mistake may be a URL's own closing quote.
    return [*found, *(url.rstrip("],}") for url in found)]


def _handed_urls() -> list[str]:
    return list(json.loads(os.environ.get(URLS_VARIABLE, "[]")))


def _noted(config: Path) -> dict[str, dict[str, Any]]:
    try:
        return dict(json.loads(_note_path(config).read_text()))
    except (OSError, ValueError):
        return {}


def _note_path(config: Path) -> Path:
    return spare_folder("contacts") / f"{fingerprint(config)}.json"
