"""A trained grounding model, ready for users' images and phrases."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import shapely

from input_pipeline.rasters import Scene, open_scene
from input_pipeline.tiling import letterbox, on_canvas
from rs_core.errors import UserError
from rs_core.hardware import on_cpu
from rs_core.training.checkpoints import Which
from rs_jax.area import Area, as_area
from rs_jax.results import Groundings, Source
from rs_jax.runs import Run
from rs_jax.schema import GroundingConfig
from rs_jax.tasks import grounding_task
from tacmt_jax.text import read_text

log = logging.getLogger(__name__)


class Grounder:
    """`module.apply(variables, images, tokens)` is the bare network."""

    def __init__(self, run: Run, config: GroundingConfig, checkpoint: Which = "best") -> None:
        self.run, self.config, self.text = run, config, read_text(run.text_folder)
        task = grounding_task(config, self.text)
        self.module, self.variables = task.model, run.variables(task, checkpoint)
        self._look, self._answer = jax.jit(task.look), jax.jit(task.answer)

    def predict(
        self,
        image: str | Path | np.ndarray,
        text: str | Sequence[str] = (),
        *,
        area: Area | str | Path | None = None,
    ) -> Groundings:
        """The box that each phrase means, in the image's own pixels. There is always an answer.

        Args:
            image: A file, or an [H, W] or [H, W, bands] array. It is fitted whole to the network.
            area: Polygons, or their file. The phrases are then about that part of the image.
        """
        phrases = [text] if isinstance(text, str) else list(text)
        if not phrases:
            raise UserError("A grounding run needs a phrase. Add --text PHRASE (text= in Python).")
        tokens = self.text.tokenize(phrases, self.config.model)
        side = self.config.data.image_size
        with open_scene(image, self.config.data.radiometry) as scene:
            pixels, (x, y, width, height) = self._view(scene, as_area(area))
            source = Source.of(scene)
        fit = letterbox(height, width, side)
        batch = {"image": on_canvas(pixels, side, fit.corner)[None], "extent": fit.extent[None]}
        levels = self._look(self.variables, batch)

        # In groups, so that a few compiled shapes serve any number of phrases.
        count = min(len(tokens), 3) if on_cpu() else 8
        groups = np.resize(tokens, (-(-len(tokens) // count), 1, count, tokens.shape[1]))
        answers = [self._answer(self.variables, levels, batch["extent"], group) for group in groups]
        boxes, scores = (
            np.concatenate(jax.device_get(part), axis=1)[0, : len(phrases)]
            for part in zip(*answers, strict=True)
        )
        boxes = fit.to_scene(boxes).clip(0, [width, height] * 2) + np.array([x, y, x, y])
        return Groundings(
            source, phrases, boxes, scores if self.config.model.selection_loss else None
        )

    def _view(
        self, scene: Scene, area: Area | None
    ) -> tuple[np.ndarray, tuple[int, int, int, int]]:
        """The pixels that the network sees, black outside the area, and their window."""
        side, window = self.config.data.image_size, (0, 0, scene.width, scene.height)
        if area:
            inside = area.in_pixels(scene)
            if not inside.area:
                raise UserError(f"{scene.path or 'The array'} lies wholly outside the area.")
            x, y = map(math.floor, inside.bounds[:2])
            window = x, y, math.ceil(inside.bounds[2]) - x, math.ceil(inside.bounds[3]) - y
        fit = letterbox(window[3], window[2], side)
        if (shrink := max(window[2:]) / side) > 2:
            log.warning(
                f"{scene.name} is shrunk {shrink:.1f} times to fit the network's {side} pixels, so "
                "small objects may be lost. An area (--area) narrows the view."
            )
        pixels, valid = scene.read(window, fit.size)
        if area:
            rows, columns = np.indices(fit.size) + 0.5
            ground = np.stack([columns, rows], axis=-1) / fit.factors + window[:2]
            valid &= shapely.intersects_xy(inside, ground[..., 0], ground[..., 1])
        if not valid.any():
            raise UserError(f"{scene.path or 'The array'} has no valid pixel to look at.")
        return pixels * valid[..., None], window
