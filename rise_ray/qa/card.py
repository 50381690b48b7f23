"""The dataset card, in Markdown with the header that dataset hubs read."""

import re
from collections import Counter
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from rise_ray.formats.shards import SPLITS, Index
from rise_ray.qa.parts import Part
from rise_ray.qa.privacy import RECOGNISABLE
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.splits import Sides

CARD_NAME = "README.md"

Tally = Counter[tuple[str, str, str, str]]
"""Questions by type, scope, format and split."""


def card(index: Index, tally: Tally, parts: Sequence[Part], sides: Sides, settings: QaSettings) -> str:
    environment = Environment(
        loader=PackageLoader("rise_ray.qa", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["plain"] = plain
    return environment.get_template("card.md.jinja").render(
        index=index,
        splits=[split for split in SPLITS if index.of(split)],
        tally=tally,
        types=sorted({key[:3] for key in tally}, key=lambda kind: (kind[1] != "static", kind[0])),
        blurred=all(part.blurred for part in parts),
        recognisable=round(RECOGNISABLE),
        sides=sides,
        settings=settings,
    )


def plain(text: str) -> str:
    """A user's text, so that Markdown shows it as it is."""
    return re.sub(r"[^\w .,-]|(?<!\w)_", lambda found: f"&#{ord(found[0])};", text)
