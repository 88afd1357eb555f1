"""Pictures of what a model finds as it trains, in the run's `samples` folder."""

from collections.abc import Callable
from typing import Any

from PIL import Image

from input_pipeline.polygons import boxes_to_polygons, upright_to_polygons
from rs_core.training.loop import Example
from rs_core.training.task import Batch
from rs_jax.pictures import draw_phrases, draw_polygons, save_picture
from rs_jax.runs import Run
from s2a_jax.decode import MIN_SCORE
from tacmt_jax.text import Text


def sample_writer(run: Run, text: Text | None) -> Callable[[int, list[Example]], None]:
    def write(step: int, examples: list[Example]) -> None:
        for index, example in enumerate(examples):
            picture = _answers(*example, text) if text else _detections(*example, run)
            save_picture(picture, run.folder / "samples" / f"step{step:06}_{index}.jpg")

    return write


def _detections(tile: Batch, found: Any, run: Run) -> Image.Image:
    shown = found.valid & (found.scores >= MIN_SCORE)
    pixels = tile["image"][: tile["size"][0], : tile["size"][1]]
    polygons, names = boxes_to_polygons(found.boxes[shown]), run.manifest.class_names
    return draw_polygons(pixels, polygons, found.labels[shown], names, found.scores[shown])


def _answers(example: Batch, found: Any, text: Text) -> Image.Image:
    boxes = found.boxes[example["valid"]]
    phrases = [text.spell(tokens[0]) for tokens in example["tokens"][example["valid"]]]
    return draw_phrases(example["image"], upright_to_polygons(boxes), phrases)
