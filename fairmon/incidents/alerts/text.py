"""Text that leaves the machine."""

import re

from fairmon.text import printable

# Where a chat service or mail client would act on a character. "<25" and "R&D" are left as they are.
_ACTIVE = re.compile(
    r"""@
    | <(?![\d=\s])                # a tag, a link or a mention
    | (?<=[^\s=,(])>              # its end
    | !(?=[^\s=])                 # Slack's !channel, and an image
    | &(?=\#?\w+;)                # an entity
    | (?<=\])[(\[]                # a Markdown link
    | (?:(?<=http)|(?<=https)|(?<=mailto)):
    | (?<==)\?(?=[\w-]+\?[bq]\?)  # an encoded word in a mail header
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TO_FULL_WIDTH = 0xFEE0


def inert(text: str) -> str:
    """One line that reads the same, but cannot mention anyone, link anywhere, or add markup or a header.

    Apprise escapes for the services that it knows. A webhook may pass the text on to any other.
    """
    return _ACTIVE.sub(lambda found: chr(ord(found[0]) + _TO_FULL_WIDTH), printable(text).replace("`", "'"))
