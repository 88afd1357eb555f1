"""The files under a data set's root, and which image each label belongs to."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from input_pipeline.rasters import IMAGE_SUFFIXES
from input_pipeline.readers.problems import BadLabel
from input_pipeline.readers.split_names import split_along
from input_pipeline.splits import identical_files
from rs_core.errors import UserError

_CLUTTER = {"__macosx", "$recycle.bin", "@eadir", "thumbs.db"}
_MAP_IMAGES = {".tif", ".tiff", ".jp2"}
_LABEL_FOLDERS = {"annotations", "annfiles", "labels", "labeltxt"}


class Folder:
    """A root, which is a folder or one label file, listed once.

    Attributes:
        base: The folder that the root is, or that holds it.
    """

    def __init__(self, root: Path, images: str | None = None) -> None:
        self.root = absolute(root)
        if not self.root.exists():
            raise UserError(f"{root} does not exist. Give a folder of labels, or a label file.")
        self.base = self.root if self.root.is_dir() else self.root.parent
        self._image_root = None if images is None else self._existing_folder(Path(images))
        files = walk(self.root) if self.root.is_dir() else [self.root]
        self._files = [(path.suffix.lower(), path) for path in files]
        self._split_of_folder = cache(lambda folder: split_along(self._folders_to(folder)))
        self._by_ancestor = cache(self._group_by_ancestor)
        self._remembered: dict[Callable, Any] = {}

    def remembered[Result](self, survey: Callable[["Folder"], Result]) -> Result:
        """Runs `survey` once, where two formats tell their files by the same one."""
        if survey not in self._remembered:
            self._remembered[survey] = survey(self)
        return self._remembered[survey]

    def files(self, *suffixes: str) -> list[Path]:
        """The possible label files with these lower-case endings, sorted."""
        return [path for suffix, path in self._files if suffix in suffixes]

    def folders_of(self, path: Path) -> tuple[str, ...]:
        """The names of the folders between the root and a file."""
        return self._folders_to(path.parent)

    def split_of(self, path: Path | None) -> str | None:
        """The split that a file's folders name."""
        return None if path is None else self._split_of_folder(path.parent)

    @cached_property
    def images(self) -> list[Path]:
        if self._image_root:
            return images_among(walk(self._image_root))
        if self.root.is_dir():
            return self.files(*IMAGE_SUFFIXES)
        beside = self.base.parent if self.base.name.lower() in _LABEL_FOLDERS else self.base
        return images_among(walk(beside))

    def has_image(self, stem: str) -> bool:
        return stem_key(stem) in self._by_stem

    def image_for(
        self, stem: str, label: Path, split: str | None = None, file_name: str = ""
    ) -> Path | None:
        """The image with this stem that is nearest to its label file, and in no other split."""
        if not (found := self._by_stem.get(stem_key(stem))):
            return None
        split = split or self.split_of(label)
        if len(found) > 1:
            groups = self._by_ancestor(stem_key(stem))
            found = next((groups[up] for up in label.parents if up in groups), found)
        if len(found) > 1 or not self._image_root:
            found = [path for path in found if _compatible(split, self.split_of(path))]
        if len(found) > 1:
            found = self._likeliest(found, label, file_name)
        if len(found) > 1 and len(identical_files(found)) > 1:
            raise BadLabel(
                f"fits both {found[0]} and {found[1]}; move one away, "
                "or name the images' folder with --set data.images=FOLDER"
            )
        return found[0] if found else None

    def image_named(self, name: str, label: Path, split: str | None = None) -> Path | None:
        """The image that a label file names: by its path if that exists, else by its stem."""
        written = Path(name.strip().replace("\\", "/"))
        for start in [self._image_root] if self._image_root else [label.parent, self.base]:
            if os.path.isfile(path := absolute(start / written)):  # noqa: PTH113 (never raises)
                return path
        found = self.image_for(image_stem(name), label, split, written.as_posix())
        # `east/1.png` is missing, and `west/1.png` is no stand-in for it.
        if found and written.parent.name and absolute(label.parent / written).parent.is_dir():
            return found if found.parent.name == written.parent.name or self._image_root else None
        return found

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            index[stem_key(path.stem)].append(path)
        return index

    def _group_by_ancestor(self, key: str) -> dict[Path, list[Path]]:
        groups = defaultdict(list)
        for path in self._by_stem[key]:
            for ancestor in path.parents:
                groups[ancestor].append(path)
        return groups

    def _likeliest(self, images: list[Path], label: Path, file_name: str) -> list[Path]:
        # A map's polygons belong on `scene.tif`, not on the picture `scene.png` beside it.
        named, is_map = Path(file_name), label.suffix.lower() in (".geojson", ".gpkg")

        def likeness(image: Path) -> tuple[bool, bool, int, bool]:
            folders = self.folders_of(image)
            shared = set(folders) & {*self.folders_of(label), *named.parent.parts}
            in_image_folder = "image" in "/".join(folders).lower()
            mappable = is_map and image.suffix.lower() in _MAP_IMAGES
            return image.name == named.name, mappable, len(shared), in_image_folder

        best = max(map(likeness, images))
        return [image for image in images if likeness(image) == best]

    def _folders_to(self, folder: Path) -> tuple[str, ...]:
        return folder.parts[len(Path(os.path.commonpath([folder, self.base])).parts) :]

    def _existing_folder(self, images: Path) -> Path:
        for path in (absolute(self.base / images.expanduser()), absolute(images)):
            if path.is_dir():
                return path
        raise UserError(f"data.images is {images}, which is not a folder")


def absolute(path: Path) -> Path:
    """Without `~` and `..`. Links are kept: their names are the ones that pair."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (never raises)
    if ".." in path.parts:
        return (
            Path(os.path.realpath(path.parent)) / path.name if path.name != ".." else path.resolve()
        )
    return path.absolute()


def walk(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yields files in sorted order, following links, without hidden files and system clutter."""
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        if folder.name == "lost+found":
            return
        raise UserError(f"{folder} cannot be listed: {error.strerror}") from None
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            continue
        if entry.is_dir():
            yield from walk(folder / entry.name, (*above, real))
        elif entry.is_file():
            yield folder / entry.name


def images_among(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]


def in_label_folder(path: Path) -> bool:
    return path.parent.name.lower() in _LABEL_FOLDERS


def image_stem(name: str) -> str:
    """`port.v2` for `images\\port.v2.png`, and for `port.v2` too."""
    name = name.strip().replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def stem_key(stem: str) -> str:
    """macOS spells accented names differently from other systems."""
    return unicodedata.normalize("NFC", stem)


def _compatible(first: str | None, second: str | None) -> bool:
    if first is None or second is None or first[:3] == second[:3]:
        return True
    return {first, second} == {"trainval", "val"}
