"""How much people who return across windows widen the noise of each mean."""

from fairmon.config import Monitor
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.store.private import Store


def update_returning_people(store: Store, monitor: Monitor, vocabulary: Vocabulary) -> None:
    store.clear("returning_people")
