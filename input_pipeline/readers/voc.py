"""XML label files, one for each image: RBox-SSDD, DIOR-R, roLabelImg, Pascal VOC and HRSC2016."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from input_pipeline.polygons import boxes_to_polygons
from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.objects import Draft, Reading, upright_corners
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.xml_tree import numbers, parse_annotation

UPRIGHT_TAGS = ("xmin", "ymin", "xmax", "ymax")
_SSDD_TAGS = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
_DIOR_TAGS = tuple(
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
)
_ROLABELIMG_TAGS = ("cx", "cy", "w", "h", "angle")
_HRSC_TAGS = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
_ROOT_TAG = re.compile(r"<(annotation|HRSC_Image)[\s>/]")
_FIRST_TAG = re.compile(r"<[A-Za-z]")


def annotation_files(folder: Folder) -> list[Path]:
    """XML label files, with their broken neighbours but without GDAL's and others' sidecars."""
    labels, broken = [], []
    for path in folder.files(".xml"):
        start = text.head(path)
        if _ROOT_TAG.search(start):
            labels.append(path)
        elif not _FIRST_TAG.search(start) or "<!ENTITY" in start:
            broken.append(path)
    homes = {path.parent for path in labels}
    return sorted(labels + [path for path in broken if path.parent in homes], key=str)


def has_descriptions(paths: list[Path]) -> bool:
    """Whether the objects carry phrases, as DIOR-RSVG's do."""
    starts = (text.head(path).partition("<object")[2] for path in paths[:20])
    return any("<description>" in start and "robndbox" not in start for start in starts)


def find(folder: Folder) -> list[Path]:
    paths = folder.remembered(annotation_files)
    if has_descriptions(paths):
        return []
    # DIOR keeps upright boxes under the same file names.
    return [p for p in paths if p.parent.name != "Horizontal Bounding Boxes"] or paths


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Reading:
    reading = Reading()
    for path in paths:
        with noting(reading.problems, path):
            annotation = parse_annotation(path)
            file_name = annotation.root.findtext("filename", "").strip()
            draft = Draft(path.stem, path, folder.image_for(path.stem, path, None, file_name))
            reading.drafts.append(draft)
            for line, element in annotation.objects:
                with noting(reading.problems, path, line):
                    name = _class_of(element, options)
                    draft.add(_corners(element), name, _is_difficult(element), line)
    return reading


def _class_of(element: Element, options: ReadOptions) -> str:
    if element.tag == "HRSC_Object":
        return element.findtext("Class_ID", "") if options.fine_classes else "ship"
    return element.findtext("name", "")


def _is_difficult(element: Element) -> bool:
    flag = element.findtext("difficult", "").strip().lower()
    if flag in ("", "0", "false", "unspecified"):
        return False
    return flag == "true" or text.number(flag, "<difficult>") != 0


def _corners(element: Element) -> list[float]:
    if element.tag == "HRSC_Object":
        return _box_corners(numbers(element, _HRSC_TAGS))
    if (box := element.find("robndbox")) is not None:
        if box.find("cx") is None:
            return numbers(box, _DIOR_TAGS)
        return _box_corners(numbers(box, _ROLABELIMG_TAGS))
    if (box := element.find("rotated_bndbox")) is not None:
        return numbers(box, _SSDD_TAGS)
    if (box := element.find("bndbox")) is not None:
        return upright_corners(*numbers(box, UPRIGHT_TAGS))
    raise BadLabel("the object has no <rotated_bndbox>, <robndbox> or <bndbox>")


def _box_corners(box: list[float]) -> list[float]:
    if 2 * math.pi + 1e-3 < abs(box[4]) < math.inf:
        raise BadLabel(f"the angle must be in radians, and {box[4]:g} is more than a full turn")
    with np.errstate(invalid="ignore", over="ignore"):
        return boxes_to_polygons(box).ravel().tolist()
