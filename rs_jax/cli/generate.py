"""`rs-jax generate`."""

from pathlib import Path
from typing import Annotated

import typer


def generate(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    train: Annotated[int, typer.Option(help="Scenes in the train split.")] = 100,
    val: Annotated[int, typer.Option(help="Scenes in the val split.")] = 10,
    test: Annotated[int, typer.Option(help="Scenes in the test split.")] = 10,
    size: Annotated[int, typer.Option(help="Their side, in pixels.")] = 128,
    seed: Annotated[int, typer.Option(help="The demos train on seed 0.")] = 1,
) -> None:
    """Generate SAR-like scenes, with oriented boxes and rule-made phrases."""
    from input_pipeline.config import GeneratedScenes
    from input_pipeline.generated import write_scenes

    write_scenes(folder, GeneratedScenes(train, val, test, size, seed))
