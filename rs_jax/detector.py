"""A trained detector, ready for users' images."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from input_pipeline.config import check_tiling
from input_pipeline.polygons import boxes_to_polygons, polygons_to_boxes
from input_pipeline.rasters import Scene, open_scene
from rs_core.errors import UserError
from rs_core.hardware import frugal_compiler_options, on_cpu
from rs_core.settings import Settings
from rs_core.training.checkpoints import Which
from rs_jax.area import Area, as_area
from rs_jax.config import validated
from rs_jax.results import Detections, Source
from rs_jax.runs import Run
from rs_jax.scene_search import ALL_FLIPS, NO_FLIP, SceneSearch
from rs_jax.schema import DetectionConfig
from rs_jax.tasks import detection_task
from s2a_jax.decode import MIN_SCORE, MIN_SCORE_FOR_AP, NMS_IOU

log = logging.getLogger(__name__)

_MAX_ENLARGEMENT = 8
_CLOSE_ENOUGH = 0.05  # a difference in ground resolution that is not worth resampling for


@dataclass(frozen=True)
class SearchOptions(Settings):
    """What `Detector.predict` takes.

    Attributes:
        min_score: 0.3 if not given, though a Task1 zip then goes down to 0.05.
        nms_iou: Of two boxes of a class that overlap by more than this, the better is kept.
        classes: The names to keep.
        tile: The tiles' side; the run's own if not given, as is `overlap`.
        batch_size: Tiles at once; 1 on a CPU and 8 on an accelerator if not given.
        scales: The image is searched at each of these sizes, and with `flips` four ways round.
        match_resolution: Resamples a georeferenced image to the ground resolution trained on.
    """

    min_score: float | None = None
    nms_iou: float = NMS_IOU
    classes: tuple[str, ...] | None = None
    tile: int | None = None
    overlap: int | None = None
    batch_size: int | None = None
    scales: tuple[float, ...] = (1.0,)
    flips: bool = False
    match_resolution: bool = True

    def __post_init__(self) -> None:
        self.require_positive("tile", "batch_size")
        self.require_fraction("min_score", "nms_iou")
        if not self.scales or not all(0 < scale <= _MAX_ENLARGEMENT for scale in self.scales):
            raise UserError(f"scales must be above 0 and at most {_MAX_ENLARGEMENT}")


class Detector:
    """`module.apply(variables, images)` is the bare network. `network` is jitted, and decodes."""

    def __init__(self, run: Run, config: DetectionConfig, checkpoint: Which = "best") -> None:
        task = detection_task(config, run.manifest)
        self.run, self.config, self.class_names = run, config, run.manifest.class_names
        self.module, self.variables = task.model, run.variables(task, checkpoint)
        self.network = jax.jit(task.predict, compiler_options=frugal_compiler_options())

    def predict(
        self,
        image: str | Path | np.ndarray,
        *,
        area: Area | str | Path | None = None,
        **options: Any,
    ) -> Detections:
        """Finds the objects in an image of any size, best first, in the image's own pixels.

        Args:
            image: A file, or an [H, W] or [H, W, bands] array.
            area: Polygons, or their file. Objects centred outside them are not reported.
            options: Those of `SearchOptions`, such as `min_score=0.5` or `classes=["ship"]`.
        """
        chosen, area = self.check_options(**options), as_area(area)
        with open_scene(image, self.config.data.radiometry) as scene:
            scale = self.config.data.scale or 1.0
            scale *= self._to_trained(scene) if chosen.match_resolution else 1
            inside = area.in_pixels(scene) if area else None
            if inside is not None and inside.is_empty:
                log.warning(f"{scene.name} lies wholly outside the area.")
            found = self._search(chosen)(scene, [scale * s for s in chosen.scales], inside)
            source = Source.of(scene)
        if chosen.classes:
            found = found.take(np.isin(self.class_names, chosen.classes)[found.labels])
        boxes = polygons_to_boxes(boxes_to_polygons(found.boxes))  # long side first
        every = Detections(source, boxes, found.scores, found.labels, self.class_names)
        if chosen.min_score is not None:
            return every.above(chosen.min_score)
        return replace(every.above(MIN_SCORE), for_scoring=every)

    def check_options(self, **options: Any) -> SearchOptions:
        """Refuses options that do not suit this run."""
        if "text" in options:
            raise UserError("This run is a detector, and takes no phrases. classes= picks classes.")
        if isinstance(options.get("classes"), str):
            options["classes"] = [options["classes"]]
        chosen = validated(SearchOptions, options)
        check_tiling(*self._tiling(chosen))
        if unknown := [name for name in chosen.classes or () if name not in self.class_names]:
            known = ", ".join(self.class_names)
            raise UserError(f"The run has no class '{unknown[0]}'. It has: {known}.")
        return chosen

    def _tiling(self, chosen: SearchOptions) -> tuple[int, int]:
        data = self.config.data
        tile = chosen.tile or data.tile_size
        return (
            tile,
            data.overlap * tile // data.tile_size if chosen.overlap is None else chosen.overlap,
        )

    def _search(self, chosen: SearchOptions) -> SceneSearch:
        # Weak pieces take part in merging, so a box is the same whatever score is asked for.
        floor = min(MIN_SCORE_FOR_AP, 1 if chosen.min_score is None else chosen.min_score)
        thresholds = {"min_score": np.float32(floor), "nms_iou": np.float32(chosen.nms_iou)}
        return SceneSearch(
            partial(self.network, self.variables, **thresholds),
            *self._tiling(chosen),
            batch_size=chosen.batch_size or (1 if on_cpu() else 8),
            nms_iou=chosen.nms_iou,
            flips=ALL_FLIPS if chosen.flips else NO_FLIP,
        )

    def _to_trained(self, scene: Scene) -> float:
        """The scale that brings a scene into the range of ground resolutions trained on."""
        if not (self.run.manifest.resolutions and scene.georeference):
            return 1.0
        own = scene.georeference.metres_per_pixel
        target = float(np.clip(own, *self.run.manifest.resolutions))
        if abs(own / target - 1) < _CLOSE_ENOUGH:
            return 1.0
        facts = f"{scene.name} has {own:.3g} m pixels, and the run was trained on {target:.3g} m"
        if own / target > _MAX_ENLARGEMENT:
            raise UserError(
                f"{facts}: too far apart to resample. To search it as it is, pass "
                "--no-match-resolution (match_resolution=False)."
            )
        log.warning(f"{facts}: it is resampled to that.")
        return own / target
