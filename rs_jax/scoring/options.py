"""The rules that a score is computed by."""

from dataclasses import dataclass
from typing import Literal

from rs_core.errors import UserError
from s2a_jax.metrics import APKind


@dataclass(frozen=True)
class ScoreOptions:
    """How detections are scored.

    Attributes:
        rules: DOTA's version. v1.0 leaves difficult objects out; the later ones count them.
        ap: The mean of 11 recall levels, as DOTA's tables have it, or the area under the curve.
        more_ious: Also score at IoU 0.75, and over 0.5, 0.55 ... 0.95.
    """

    rules: Literal["v1.0", "v1.5", "v2.0"] = "v1.0"
    ap: APKind = "11-point"
    more_ious: bool = False

    def __post_init__(self) -> None:
        if self.rules not in ("v1.0", "v1.5", "v2.0"):
            raise UserError(f"rules must be v1.0, v1.5 or v2.0, not {self.rules!r}")
        if self.ap not in ("11-point", "area"):
            raise UserError(f"ap must be 11-point or area, not {self.ap!r}")

    @property
    def counts_difficult(self) -> bool:
        return self.rules != "v1.0"

    @property
    def iou_thresholds(self) -> list[float]:
        return [percent / 100 for percent in range(50, 100, 5)] if self.more_ious else [0.5]

    def __str__(self) -> str:
        difficult = "counted" if self.counts_difficult else "left out"
        return f"DOTA {self.rules}, {self.ap} AP, IoU above 0.5, difficult objects {difficult}"
