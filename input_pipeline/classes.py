"""Class names: DOTA's lists, and the order that a data set's classes are given."""

import re
import unicodedata
from collections.abc import Iterable

DOTA_CLASSES = (
    "plane",
    "baseball-diamond",
    "bridge",
    "ground-track-field",
    "small-vehicle",
    "large-vehicle",
    "ship",
    "tennis-court",
    "basketball-court",
    "storage-tank",
    "soccer-ball-field",
    "roundabout",
    "harbor",
    "swimming-pool",
    "helicopter",
)
DOTA_V1_5_CLASSES = (*DOTA_CLASSES, "container-crane")
DOTA_V2_CLASSES = (*DOTA_V1_5_CLASSES, "airport", "helipad")


def tidy_name(name: str) -> str:
    """With single spaces, and accents in one spelling: macOS writes `é` as two characters."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def class_key(name: str) -> str:
    """What `Storage Tank`, `storage_tank` and `storage-tank` have in common."""
    return re.sub(r"[\s_-]+", "-", tidy_name(name).casefold())


def ordered_classes(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct names, in DOTA's order if all are DOTA's, else sorted."""
    distinct = sorted(set(names))
    if all(class_key(name) in DOTA_V2_CLASSES for name in distinct):
        distinct.sort(key=lambda name: DOTA_V2_CLASSES.index(class_key(name)))
    return tuple(distinct)
