"""Telling which format a folder holds.

A format is a module with `find(folder)`, which lists its label files there, and
`read(paths, folder, options)`. Every `find` is run, so a library that only `read` needs is
imported there: loading them all would take longer than scoring 50,000 detections.
"""

from pathlib import Path
from types import ModuleType

from input_pipeline.readers import (
    coco,
    dior_rsvg,
    dota,
    phrase_tables,
    transvg,
    vector,
    vector_phrases,
    voc,
    yolo,
)
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.objects import detection_dataset
from input_pipeline.readers.options import ReadOptions
from input_pipeline.records import Dataset, LabelledImage, Phrase
from rs_core.errors import UserError

_DETECTION = {"dota": dota, "yolo": yolo, "voc": voc, "coco": coco, "vector": vector}
_GROUNDING = {
    "phrases": phrase_tables,
    "transvg": transvg,
    "dior_rsvg": dior_rsvg,
    "vector_phrases": vector_phrases,
}
_FORMATS = _DETECTION | _GROUNDING
_DEFAULTS = ReadOptions()


def read_detection(root: Path, options: ReadOptions = _DEFAULTS) -> Dataset[LabelledImage]:
    """Reads oriented boxes from a folder or a label file. Bad rows become `problems`."""
    return _read(root, options, _DETECTION, "boxes for detection")


def read_grounding(root: Path, options: ReadOptions = _DEFAULTS) -> Dataset[Phrase]:
    """Reads phrases and their boxes from a folder or a label file. Bad rows become `problems`."""
    return _read(root, options, _GROUNDING, "phrases for grounding")


def read_dataset(root: Path, options: ReadOptions = _DEFAULTS) -> Dataset:
    """Reads whichever kind of labels `root` holds."""
    return _read(root, options, _FORMATS, "labels")


def _read(root: Path, options: ReadOptions, formats: dict[str, ModuleType], kind: str) -> Dataset:
    if options.format is not None:
        if options.format not in formats:
            raise UserError(
                f"data.format is {options.format!r}, but {kind} come as {', '.join(formats)}"
            )
        formats = {options.format: formats[options.format]}
    folder = Folder(Path(root), options.images)
    found = _find(folder, formats)
    if not found:
        raise UserError(_nothing_found(folder, formats, kind))
    if len(found) > 1 and all(map(coco.lists_images_only, found.get("coco", []))):
        found.pop("coco", None)
    if len(found) > 1:
        raise UserError(
            f"{root} holds labels in more than one format: {_examples(found, folder)}. "
            f"Choose with --set data.format={' or '.join(found)}"
        )
    [(name, paths)] = found.items()
    reading = formats[name].read(paths, folder, options)
    if name in _GROUNDING:
        dataset = reading.dataset(name)
    else:
        dataset = detection_dataset(reading, folder, name, options)
    if not dataset.splits and not dataset.problems:
        raise UserError(f"{paths[0]} holds no {kind}. Give the folder or the file that does.")
    return dataset


def _find(folder: Folder, formats: dict[str, ModuleType]) -> dict[str, list[Path]]:
    return {name: paths for name, module in formats.items() if (paths := module.find(folder))}


def _examples(found: dict[str, list[Path]], folder: Folder) -> str:
    return ", ".join(f"{name} ({p[0].relative_to(folder.base)})" for name, p in found.items())


def _nothing_found(folder: Folder, formats: dict[str, ModuleType], kind: str) -> str:
    message = f"Found no {kind} in {folder.root} (looked for {', '.join(formats)})."
    if others := _find(folder, _FORMATS):
        return f"{message} It holds {_examples(others, folder)}: check the config and data.format."
    if archives := folder.files(".zip", ".tar", ".gz", ".xz", ".rar", ".7z"):
        return f"{message} Unpack {archives[0].name} first."
    if unread := folder.files(".csv", ".jsonl", ".json", ".xml", ".txt"):
        fault = "lacks the fields of these formats" if unread[0].stat().st_size else "is empty"
        return f"{message} {unread[0].name}, for one, {fault}."
    return f"{message} Give the folder that holds the images and their label files."
