"""Writing a run's model as StableHLO, which runs without this project."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_core.hardware import traced_for
from rs_core.ops import long_side_first
from rs_core.settings import Settings
from rs_core.training.checkpoints import Which
from rs_jax.config import validated
from rs_jax.detector import SearchOptions
from rs_jax.runs import Run, open_run
from rs_jax.schema import DetectionConfig, GroundingConfig
from rs_jax.tasks import detection_task, grounding_task
from s2a_jax.decode import MIN_SCORE
from tacmt_jax.config import RELEASED_WORDS
from tacmt_jax.text import read_text

log = logging.getLogger(__name__)

PLATFORMS = ("cpu", "cuda", "tpu")

type _Program = tuple[Callable[..., dict[str, Array]], list[ShapeDtypeStruct]]


@dataclass(frozen=True)
class DetectorExport(Settings):
    """What is fixed in an exported detector. The thresholds are those of `predict`."""

    batch_size: int = 1
    min_score: float = MIN_SCORE
    nms_iou: float = SearchOptions.nms_iou

    def __post_init__(self) -> None:
        self.require_positive("batch_size")
        self.require_fraction("min_score", "nms_iou")


@dataclass(frozen=True)
class GrounderExport(Settings):
    """What is fixed in an exported grounder: `phrases` for each image, each padded to `tokens`."""

    batch_size: int = 1
    phrases: int = 1
    tokens: int = RELEASED_WORDS

    def __post_init__(self) -> None:
        self.require_positive("batch_size", "phrases", "tokens")


def export(
    run: str | Path,
    file: str | Path,
    checkpoint: Which = "best",
    overrides: Iterable[str] = (),
    **options: float,
) -> Path:
    """Writes the file that `jax.export.deserialize` reads: weights, decoding and NMS included.

    Args:
        overrides: Settings to change, such as `["data.tile_size=512"]`. The model computes in
            float32 unless they hold `train.precision=bfloat16`.
        options: Those of `DetectorExport` or `GrounderExport`, such as `batch_size=8`.
    """
    path = Path(file).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the file to write, such as model.stablehlo.")
    opened = open_run(run, ["train.precision=float32", *overrides])
    if isinstance(opened.config, DetectionConfig):
        program = _detector(opened, opened.config, checkpoint, _checked(DetectorExport, options))
    else:
        program = _grounder(opened, opened.config, checkpoint, _checked(GrounderExport, options))
    function, inputs = program
    with written_whole(path) as draft, traced_for("tpu"):  # a TPU's forms are plain StableHLO
        exported = jax.export.export(jax.jit(function), platforms=PLATFORMS)(*inputs)
        draft.write_bytes(exported.serialize())
    log.info(f"Wrote {path}, which takes {', '.join(x.str_short() for x in exported.in_avals)}.")
    return path


def _checked[T: (DetectorExport, GrounderExport)](kind: type[T], options: Mapping[str, float]) -> T:
    known = [field.name for field in fields(kind)]
    if others := [name for name in options if name not in known]:
        raise UserError(f"This run's export takes {', '.join(known)}, but not {others[0]}.")
    return validated(kind, options)


def _detector(run: Run, config: DetectionConfig, which: Which, fixed: DetectorExport) -> _Program:
    task = detection_task(config, run.manifest)
    variables = run.variables(task, which)

    def detect(images: Array, sizes: Array) -> dict[str, Array]:
        batch = {"image": images, "size": sizes}
        found = task.predict(variables, batch, fixed.min_score, fixed.nms_iou)
        return found._replace(boxes=long_side_first(found.boxes))._asdict()

    sizes = ShapeDtypeStruct((fixed.batch_size, 2), jnp.int32)
    return detect, [_images(fixed.batch_size, config.data.tile_size), sizes]


def _grounder(run: Run, config: GroundingConfig, which: Which, fixed: GrounderExport) -> _Program:
    text = read_text(run.text_folder)
    fewest = RELEASED_WORDS if config.model.released else 3  # [CLS], a word and [SEP]
    if not fewest <= fixed.tokens <= (most := text.bert.max_position_embeddings):
        raise UserError(f"tokens must be from {fewest} to {most} for this run, not {fixed.tokens}.")
    task = grounding_task(config, text)
    variables = run.variables(task, which)

    def ground(images: Array, extents: Array, tokens: Array) -> dict[str, Array]:
        levels = task.look(variables, {"image": images, "extent": extents})
        answers = task.answer(variables, levels, extents, tokens)
        return answers._asdict() if config.model.selection_loss else {"boxes": answers.boxes}

    return ground, [
        _images(fixed.batch_size, config.data.image_size),
        ShapeDtypeStruct((fixed.batch_size, 4), jnp.float32),
        ShapeDtypeStruct((fixed.batch_size, fixed.phrases, fixed.tokens), jnp.int32),
    ]


def _images(count: int, side: int) -> ShapeDtypeStruct:
    return ShapeDtypeStruct((count, side, side, 3), jnp.uint8)
