"""SARVG and other TransVG-style splits: `<name>/<name>_<split>.pth`, each a pickled list.

A row is (image, box, phrase) or (image, _, box, phrase, _). Only the set's name tells how the
box is meant.
"""

from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.phrases import Phrases
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.readers.split_names import split_named
from rs_core.errors import UserError

_BOX_FORMATS = {
    **dict.fromkeys(["sarvg", "rsvg", "unc", "unc+", "gref", "gref_umd"], "xywh"),
    **dict.fromkeys(["referit", "flickr"], "xyxy"),
}


def find(folder: Folder) -> list[Path]:
    return [
        path
        for path in folder.files(".pth")
        if path == folder.root
        or (_split_of(path) and _set_of(path) in (*_BOX_FORMATS, path.parent.name.lower()))
    ]


def read(paths: list[Path], folder: Folder, options: ReadOptions) -> Phrases:
    name = _chosen_set(paths, folder, options.phrase_set)
    phrases = Phrases(folder)
    for path in (path for path in paths if _set_of(path) == name):
        with noting(phrases.problems, path):
            rows = _rows(path)
            if not (box_format := options.box_format or _BOX_FORMATS.get(name)):
                raise BadLabel(
                    "its boxes may be x, y, width, height or x1, y1, x2, y2; "
                    "choose with --set data.box_format=xywh or xyxy"
                )
            split = _split_of(path) or "train"
            for place, row in enumerate(rows, 1):
                with noting(phrases.problems, path, item=(item := f"row {place}")):
                    phrases.add(
                        *_fields(row),
                        box_format=box_format,
                        split=split,
                        source=path,
                        line=None,
                        item=item,
                    )
    return phrases


def _set_of(path: Path) -> str:
    return path.stem.rpartition("_")[0].lower()


def _split_of(path: Path) -> str | None:
    return split_named(path.stem.rpartition("_")[2])


def _chosen_set(paths: list[Path], folder: Folder, wanted: str | None) -> str:
    names = sorted({_set_of(path) for path in paths})
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and wanted.lower() in names:
        return wanted.lower()
    raise UserError(
        f"{folder.root} holds the splits of {' and '.join(names)}. "
        f"Choose with --set data.phrase_set={names[0]}"
    )


def _rows(path: Path) -> list[Any]:
    from rs_core.weights.torch_pickle import load_torch_file

    text.MANY_IMAGES.check_size(path)
    try:
        rows = load_torch_file(path)
    except UserError as error:
        raise BadLabel(str(error).removeprefix(f"{path} ")) from None
    if not isinstance(rows, list | tuple):
        raise BadLabel("is not a list of (image, box, phrase); is it a checkpoint?")
    text.MANY_IMAGES.check_count(len(rows))
    return list(rows)


def _fields(row: Any) -> tuple[Any, Any, Any]:
    match row:
        case (image, box, phrase) | (image, _, box, phrase, _):
            is_array = isinstance(box, np.ndarray) and box.size == 4
            return image, phrase, box.ravel().tolist() if is_array else box
    raise BadLabel(f"expected (image, box, phrase), not {text.excerpt(row)}")
