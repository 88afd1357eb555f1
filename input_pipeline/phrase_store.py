"""The TFDS builder of images with their phrases."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipeline.config import PhraseData
from input_pipeline.directions import restatements
from input_pipeline.rasters import open_scene
from input_pipeline.records import Phrase
from input_pipeline.store import Example, Store
from input_pipeline.tensorflow_setup import tfds
from input_pipeline.tile_weights import busyness
from input_pipeline.tiling import letterbox, on_canvas
from rs_core.progress import tracked

type Tokenize = Callable[[Sequence[str]], np.ndarray]


class PhraseImages(Store):
    """Each example is a centred image and some of its phrases; every phrase is in one."""

    def __init__(self, phrases: Sequence[Phrase], config: PhraseData, tokenize: Tokenize) -> None:
        self._data, self._tokens = config, _restated_tokens(phrases, tokenize)
        self._boxes = np.array([phrase.box for phrase in phrases])
        self._rows: dict[Path, list[int]] = {}
        for row, phrase in enumerate(phrases):
            self._rows.setdefault(phrase.image, []).append(row)
        self.weighted = config.favour_busy_images
        layout = config.image_size, config.phrases_per_image, config.radiometry, self.weighted
        super().__init__(list(self._rows), (phrases, self._tokens, layout))

    def features(self) -> dict[str, Any]:
        tensor = tfds.features.Tensor
        return {
            "extent": tensor(shape=(4,), dtype=np.float32),
            "boxes": tensor(shape=(None, 4), dtype=np.float32),
            "tokens": tensor(shape=(None, *self._tokens.shape[1:]), dtype=np.int32),
        }

    def weight(self, example: Example) -> float:
        left, top, right, bottom = example["extent"].astype(int)
        busy = busyness(example["image"][top:bottom, left:right])
        return len(example["valid"]) * busy**0.5

    def examples(self) -> Iterator[Example]:
        side, most = self._data.image_size, self._data.phrases_per_image
        for path, rows in tracked("Preparing images", self._rows.items()):
            with open_scene(path, self._data.radiometry) as scene:
                fit = letterbox(scene.height, scene.width, side)
                canvas = on_canvas(scene.read(size=fit.size)[0], side, fit.corner)
            for group in np.array_split(rows, -(-len(rows) // most)):
                yield {
                    "image": canvas,
                    "extent": fit.extent,
                    "boxes": fit.from_scene(self._boxes[group]).astype(np.float32),
                    "tokens": self._tokens[group],
                    "valid": np.ones(len(group), bool),
                }


def _restated_tokens(phrases: Sequence[Phrase], tokenize: Tokenize) -> np.ndarray:
    """[N, 8, T]: each phrase under each symmetry, all 0 where it cannot be restated."""
    restated = {text: restatements(text) for text in {phrase.text for phrase in phrases}}
    texts = sorted({text for forms in restated.values() for text in forms if text is not None})
    table = np.pad(tokenize(texts), ((1, 0), (0, 0)))
    row_of: dict[str | None, int] = {None: 0} | {text: i for i, text in enumerate(texts, 1)}
    return table[[[row_of[text] for text in restated[phrase.text]] for phrase in phrases]]
