"""The `data` section of a config."""

from dataclasses import dataclass, field

from input_pipeline.radiometry import Radiometry
from input_pipeline.readers.options import ReadOptions
from rs_core.errors import UserError
from rs_core.settings import Settings


@dataclass(frozen=True)
class GeneratedScenes(Settings):
    """How many SAR-like scenes to generate for each split, and their side in pixels."""

    train: int = 800
    val: int = 60
    test: int = 100
    size: int = 128
    seed: int = 0

    def __post_init__(self) -> None:
        self.require_positive("train")
        if not 128 <= self.size <= 4096 or min(self.val, self.test, self.seed) < 0:
            raise UserError("size must lie between 128 and 4096, and nothing may be negative")


@dataclass(frozen=True)
class DataConfig(ReadOptions):
    """What both tasks read.

    Attributes:
        generated: Scenes to generate and use, if `root` is not set.
        train_splits: The splits that are trained on.
        validation_share: Of `train`'s images, held out where the data has no `val` split.
    """

    root: str | None = None
    generated: GeneratedScenes | None = None
    train_splits: tuple[str, ...] = ("train",)
    validation_share: float = 0.1
    radiometry: Radiometry = field(default_factory=Radiometry)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.validation_share < 1:
            raise UserError("validation_share must be at least 0 and below 1")
        if not self.train_splits:
            raise UserError("train_splits must name a split")


@dataclass(frozen=True)
class TileData(DataConfig):
    """Detection data, cut into square tiles.

    Attributes:
        tile_size: In the network's pixels, as is `overlap`.
        scale: Network pixels to one pixel of an image; chosen from the objects' sizes if not set.
        empty_tiles: Whether tiles without objects are trained on.
        favour_busy_tiles: Those with more structure, objects or rare classes are drawn more often.
        ground_resolution: Metres per pixel of the images, where they do not state it.
    """

    tile_size: int = 1024
    overlap: int = 200
    scale: float | None = 1.0
    empty_tiles: bool = True
    favour_busy_tiles: bool = False
    ground_resolution: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("scale", "ground_resolution")
        check_tiling(self.tile_size, self.overlap)


@dataclass(frozen=True)
class PhraseData(DataConfig):
    """Grounding data. Each image is fitted whole into a square of `image_size`.

    Attributes:
        phrases_per_image: At most this many phrases share one pass over their image.
        favour_busy_images: Those with more structure or phrases are drawn more often.
    """

    image_size: int = 512
    phrases_per_image: int = 1
    favour_busy_images: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_positive("phrases_per_image")
        check_side("image_size", self.image_size)


def check_side(name: str, side: int) -> None:
    """Refuses a side that the networks' strides do not divide."""
    if side % 32 or not 32 <= side <= 4096:
        raise UserError(f"{name} must be a multiple of 32 from 32 to 4096, not {side}")


def check_tiling(tile_size: int, overlap: int) -> None:
    check_side("the tile size", tile_size)
    if not 0 <= overlap < tile_size:
        raise UserError(
            f"overlap must be from 0 to below the tile size, {tile_size}, not {overlap}"
        )
