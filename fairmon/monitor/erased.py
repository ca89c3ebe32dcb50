"""The project's record of erased ids and people, and how far each erasure reaches."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from fairmon.config import Monitor
from fairmon.ingest.erased import ErasedKeys, KeyKind
from fairmon.store.private import Store

# Every digest holds in the monitor that recorded it. Beyond that:
#   project        in every monitor, present or future
#   monitor        in no other, because the request named its monitors
#   of a person    the id of an erased person's prediction: in monitors that cannot see for themselves whose it is
#   first release  which recorded no reach: in every monitor that the request cannot have left out on purpose
Reach = Literal["project", "monitor", "of a person", "first release"]


@dataclass(frozen=True)
class _ErasedKey:
    kind: KeyKind
    digest: str
    reach: Reach


def erased_keys(store: Store, monitor: Monitor) -> ErasedKeys:
    reaches = ["'project'"] if monitor.person else ["'project'", "'of a person'"]
    first_run = "coalesce((SELECT min(run_at) FROM own(runs)), 'infinity')"
    unseen = "false" if monitor.person else "cause = 'request by person'"
    inherited = f"SELECT monitor FROM erasures WHERE cause <> 'retention' AND (erased_at < {first_run} OR {unseen})"
    found = store.tuples(
        "SELECT kind, digest FROM own(erased) UNION SELECT kind, digest FROM erased "
        f"WHERE reach IN ({', '.join(reaches)}) OR (reach = 'first release' AND monitor IN ({inherited}))"
    )
    ids, people = (frozenset(digest for its_kind, digest in found if its_kind == kind) for kind in ("id", "person"))
    return ErasedKeys(_salts(store), ids, people)


def digests_of(store: Store, keys: Collection[str]) -> set[str]:
    if not _salts(store):
        # Under no monitor's name, since it must outlive any of them.
        store.execute(f"INSERT INTO settings VALUES ('', 'salt', '{secrets.token_hex(16)}')")
    return set(map(ErasedKeys(_salts(store)).digest, keys))


def remember_erased(store: Store, kind: KeyKind, digests: Collection[str], reach: Reach) -> None:
    store.write("erased", [_ErasedKey(kind, digest, reach) for digest in digests])


def _salts(store: Store) -> tuple[str, ...]:
    return tuple(
        salt for (salt,) in store.tuples("SELECT DISTINCT value FROM settings WHERE purpose = 'salt' ORDER BY 1")
    )
