"""The settings that choose between two readings of the same files."""

from dataclasses import dataclass
from typing import Literal

from rs_core.errors import UserError
from rs_core.settings import Settings


@dataclass(frozen=True)
class ReadOptions(Settings):
    """How to read a data set. Most folders need none of these.

    Attributes:
        format: Which labels to read, in a folder that holds several kinds.
        classes: The classes to keep, in order. Objects of any other are reported and left out.
        images: The images' folder, where it is not under the root or there are two.
        dota_version: 1.0, 1.5 or 2.0, where the labels of several are unpacked.
        class_field: The attribute of a GeoJSON or GeoPackage that holds the class.
        layer: The layer of a GeoPackage that has several.
        shared_labels: A map polygon labels every image under it, as with overlapping tiles.
        fine_classes: Names HRSC2016's objects by their `Class_ID`, not all `ship`.
        phrase_set: Which TransVG-style set to read, such as `sarvg` or `unc`.
        box_format: How the four numbers of a phrase's box are meant, if not as is usual.
    """

    format: str | None = None
    classes: tuple[str, ...] | None = None
    images: str | None = None
    dota_version: float | None = None
    class_field: str | None = None
    layer: str | None = None
    shared_labels: bool = False
    fine_classes: bool = False
    phrase_set: str | None = None
    box_format: Literal["xyxy", "xywh"] | None = None

    def __post_init__(self) -> None:
        if self.dota_version not in (None, 1.0, 1.5, 2.0):
            raise UserError(f"dota_version must be 1.0, 1.5 or 2.0, not {self.dota_version}")
        if self.classes is not None and not 0 < len(self.classes) == len(set(self.classes)):
            raise UserError(f"classes must name each class once, not {list(self.classes)}")
