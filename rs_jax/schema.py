"""A whole config, for each of the two tasks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from input_pipeline.augment import DetectionAugment
from input_pipeline.config import PhraseData, TileData
from input_pipeline.phrase_augment import GroundingAugment
from rs_core.errors import UserError
from rs_core.settings import Settings
from rs_core.training.config import TrainConfig
from rs_jax.config import find_config, merged, parse_overrides, read_config, validated
from s2a_jax.config import S2ANetConfig
from tacmt_jax.config import TACMTConfig


@dataclass(frozen=True)
class DetectionConfig(Settings):
    """`start_from` names a run whose weights this one starts with."""

    task: Literal["detection"] = "detection"
    start_from: str | None = None
    data: TileData = field(default_factory=TileData)
    augment: DetectionAugment = field(default_factory=DetectionAugment)
    model: S2ANetConfig = field(default_factory=S2ANetConfig)
    train: TrainConfig = field(default_factory=TrainConfig)


@dataclass(frozen=True)
class GroundingConfig(Settings):
    """`start_from` names a run whose weights this one starts with."""

    task: Literal["grounding"] = "grounding"
    start_from: str | None = None
    data: PhraseData = field(default_factory=PhraseData)
    augment: GroundingAugment = field(default_factory=GroundingAugment)
    model: TACMTConfig = field(default_factory=TACMTConfig)
    train: TrainConfig = field(default_factory=TrainConfig)


type Config = DetectionConfig | GroundingConfig


def load_config(name: str | Path, overrides: Iterable[str] = ()) -> Config:
    """Reads a file or a shipped config. Paths in it are relative to the working folder."""
    tree = merged(read_config(find_config(name)), parse_overrides(overrides))
    match tree.get("task"):
        case "detection":
            return validated(DetectionConfig, tree)
        case "grounding":
            return validated(GroundingConfig, tree)
    raise UserError(f"{name} must say `task: detection` or `task: grounding`, or have a `base:`.")


def with_absolute_paths(config: Config) -> Config:
    """So that a run finds its data again from any folder."""

    def absolute(path: str | None) -> str | None:
        return path and str(Path(path).expanduser().resolve())

    root, images = absolute(config.data.root), config.data.images
    if images and not Path(root or "", images).exists():  # a path under the root stays as it is
        images = absolute(images)
    data: Any = replace(config.data, root=root, images=images)
    return replace(config, data=data, start_from=absolute(config.start_from))
