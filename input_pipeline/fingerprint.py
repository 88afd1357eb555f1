"""A digest by which cached or recorded data is recognised."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np


def fingerprint(value: object) -> str:
    """A short digest of JSON's types, dataclasses, paths and arrays."""

    def plain(item: Any) -> object:
        if isinstance(item, np.ndarray):
            return [item.shape, hashlib.sha256(item.tobytes()).hexdigest()]
        return vars(item) if dataclasses.is_dataclass(item) else str(item)

    return hashlib.sha256(json.dumps(value, default=plain).encode()).hexdigest()[:20]
