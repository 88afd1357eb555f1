"""Which image each map feature lies on, and where in that image's pixels."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from rasterio.errors import CRSError

from input_pipeline.decoders import open_decoder
from input_pipeline.georeference import Georeference, Unreachable
from input_pipeline.readers import text
from input_pipeline.readers.folder import Folder, image_stem
from input_pipeline.readers.map_layers import Layer, read_layers
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import BadLabel, noting, problem_at
from input_pipeline.readers.split_names import own_split
from input_pipeline.records import Problem
from rs_core.errors import UserError


@dataclass(frozen=True)
class Placed:
    """The features on one image.

    Attributes:
        image: None where the features name an image that is missing.
        indices: N positions in the layer.
        shapes: [N] shapely geometries in pixels; without an image, as in the file.
    """

    name: str
    image: Path | None
    indices: list[int]
    shapes: np.ndarray


@dataclass(frozen=True)
class _Ground:
    georeference: Georeference
    frame: shapely.Polygon  # in pixels


def for_each_layer(
    paths: list[Path],
    folder: Folder,
    options: ReadOptions,
    problems: list[Problem],
    add: Callable[[Layer, Iterator[Placed], Path, str | None], None],
) -> None:
    """Gives `add` each layer, its features by image, its file, and the split that the file names.

    A file that cannot be read, there or here, becomes one of `problems`.
    """
    placer = _Placer(folder, options, problems)
    for path in paths:
        with noting(problems, path):
            split = None if folder.has_image(path.stem) else own_split(path.stem)
            for layer in read_layers(path, options.layer):
                add(layer, placer.place(layer, path), path, split)


class _Placer:
    """Goes by a feature's `image` field, else by the file's stem, else by where it lies."""

    def __init__(self, folder: Folder, options: ReadOptions, problems: list[Problem]) -> None:
        self._folder, self._options, self._problems = folder, options, problems
        self._ground = cache(_ground)

    def place(self, layer: Layer, path: Path) -> Iterator[Placed]:
        named = defaultdict(list)
        for index, name in enumerate(layer.fields.get("image", [None] * len(layer.ids))):
            named[text.as_name(name)].append(index)
        unnamed = named.pop("", [])
        by_image: dict[Path, list[int]] = defaultdict(list)
        for name, indices in named.items():
            if image := self._folder.image_named(name, path):
                by_image[image] += indices
            else:
                yield Placed(image_stem(name), None, indices, layer.shapes[indices])
        if not named and (namesake := self._folder.image_for(path.stem, path)):
            by_image[namesake] = unnamed
        elif unnamed:
            self._locate(layer, unnamed, path, by_image)
            if not by_image:
                yield Placed(path.stem, None, unnamed, layer.shapes[unnamed])
        for image, indices in by_image.items():
            yield Placed(image.stem, image, indices, self._in_pixels(layer, indices, image))

    def _locate(
        self, layer: Layer, indices: list[int], path: Path, by_image: dict[Path, list[int]]
    ) -> None:
        """Adds features to the images under them, trying first those that the file names."""
        split, images = self._folder.split_of(path), self._folder.images
        nearby = [i for i in images if split is None or self._folder.split_of(i) in (split, None)]
        for candidates in (list(by_image), nearby):
            found = self._images_under(layer, indices, candidates) if indices else {}
            for index, images in found.items():
                for image in images:
                    by_image[image].append(index)
            indices = [index for index in indices if index not in found]
        for index in indices if by_image else ():
            message = "lies on no georeferenced image, and is skipped"
            self._problems.append(problem_at(path, None, f"feature {layer.ids[index]}", message))

    def _images_under(
        self, layer: Layer, indices: list[int], images: list[Path]
    ) -> dict[int, list[Path]]:
        shapes = layer.shapes[indices]
        tree, centres = shapely.STRtree(shapes), shapely.centroid(shapes)
        found: dict[int, list[Path]] = defaultdict(list)
        centred_on: dict[int, Path] = {}
        for image in images:
            footprint = self._footprint(image, layer.crs)
            for hit in sorted(tree.query(footprint, "intersects")):
                found[indices[hit]].append(image)
                if self._options.shared_labels or not footprint.contains(centres[hit]):
                    continue
                # They may be tiles of one scene, or the same place on two days.
                if (other := centred_on.setdefault(hit, image)) != image:
                    raise BadLabel(
                        f"feature {layer.ids[indices[hit]]} lies on both {other.name} and "
                        f"{image.name}; name one in an `image` field, or if it is on both, "
                        "use --set data.shared_labels=true"
                    )
        return found

    def _footprint(self, image: Path, crs: str) -> shapely.Polygon:
        if (ground := self._ground(image)) is None:
            return shapely.Polygon()
        border = shapely.segmentize(ground.frame, ground.frame.length / 64)
        try:
            return shapely.transform(border, lambda xy: ground.georeference.to_crs(xy, crs))
        except Unreachable:
            return shapely.Polygon()
        except CRSError:
            raise BadLabel(f"its coordinate system, {crs:.60}, is unknown") from None

    def _in_pixels(self, layer: Layer, indices: list[int], image: Path) -> np.ndarray:
        if (ground := self._ground(image)) is None:
            raise BadLabel(f"{image} has no georeferencing, so map polygons cannot be put on it")
        try:
            return shapely.transform(
                layer.shapes[indices], lambda xy: ground.georeference.to_pixels(xy, layer.crs)
            )
        except (Unreachable, CRSError) as error:
            raise BadLabel(f"cannot be put on {image.name}: {error}; check its CRS") from None


def _ground(image: Path) -> _Ground | None:
    try:
        decoder = open_decoder(image)
    except UserError as error:
        raise BadLabel(str(error)) from None
    with closing(decoder):
        where = decoder.georeference()
    return _Ground(where, shapely.box(0, 0, decoder.width, decoder.height)) if where else None
