"""`rs-jax predict`."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from rs_core.errors import UserError
from rs_jax.cli.options import CheckpointOption, RunArgument, SetOption, which_checkpoint

log = logging.getLogger(__name__)


def _option(help: str, *names: str, panel: str = "Detection") -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, show_default=False)


def predict(
    run: RunArgument,
    images: Annotated[list[Path] | None, typer.Argument(help="Images, or folders of them.")] = None,
    out: Annotated[
        list[Path] | None,
        typer.Option(
            help="A .json, .csv, .geojson, .gpkg, .png, .jpg, .zip (DOTA Task1) or .txt (DOTA "
            "labels) file; repeat for more. Without it, JSON is printed."
        ),
    ] = None,
    area: Annotated[
        Path | None, typer.Option(help="Polygons (.geojson or .gpkg) to look inside.")
    ] = None,
    text: Annotated[
        list[str] | None, _option("A phrase; repeat for more.", panel="Grounding")
    ] = None,
    phrases: Annotated[
        Path | None, _option("A .csv or .jsonl file of `image` and `phrase`.", panel="Grounding")
    ] = None,
    min_score: Annotated[float | None, _option("0.3 by default, and 0.05 in a .zip.")] = None,
    nms_iou: Annotated[float | None, _option("Overlap that suppresses; 0.1 by default.")] = None,
    classes: Annotated[
        list[str] | None, _option("A class to keep; repeat for more.", "--class")
    ] = None,
    tile: Annotated[int | None, _option("The tiles' side; the run's by default.")] = None,
    overlap: Annotated[int | None, _option("Pixels shared by neighbouring tiles.")] = None,
    batch_size: Annotated[int | None, _option("Tiles at once.")] = None,
    scales: Annotated[
        list[float] | None, _option("A size to search at; repeat for more.", "--scale")
    ] = None,
    flips: Annotated[bool | None, _option("Also search the flipped image.", "--flips")] = None,
    match_resolution: Annotated[
        bool | None, _option("Resample to the ground resolution trained on, if the run knows it.")
    ] = None,
    checkpoint: CheckpointOption = "best",
    settings: SetOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON even with --out.")] = False,
) -> None:
    """Find objects, or the boxes that phrases mean, in images of any size."""
    from rs_jax import bulk, outputs
    from rs_jax.loading import load

    given = {
        "min_score": min_score,
        "nms_iou": nms_iou,
        "classes": classes or None,
        "tile": tile,
        "overlap": overlap,
        "batch_size": batch_size,
        "scales": scales or None,
        "flips": flips,
        "match_resolution": match_resolution,
    }
    files = bulk.images_in(images or [])
    if not (files or phrases):
        raise UserError("Name an image, or a folder of images, after the run.")
    results, failed = bulk.predict_all(
        load(run, which_checkpoint(checkpoint), settings or ()),
        files,
        texts=text or [],
        table=phrases,
        area=area,
        options={name: value for name, value in given.items() if value is not None},
        targets=out or [],
    )
    for path in out if out and results else ():
        outputs.save(results, path)
    log.info(f"{sum(map(len, results)):,} box(es) in {len(results):,} image(s).")
    if as_json or not out:
        print(json.dumps(outputs.as_json(results)))
    if failed:
        raise UserError(
            f"{len(failed)} image(s) failed, as listed above; {len(results)} were done."
        )
