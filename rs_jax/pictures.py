"""Polygons drawn on an image, with a legend beneath it so that nothing is hidden."""

import colorsys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rs_core.files import written_whole

SAVED_SIDE = 4096
MAX_LEGEND_ENTRIES = 40
MAX_WRITTEN_SCORES = 60  # more would cover the objects
MIN_WIDTH = 200  # of the picture, to leave the legend room
# DejaVu has no Chinese, Japanese or Korean; these come with Linux, Windows and macOS.
EAST_ASIAN_FONTS = ("NotoSansCJK-Regular.ttc", "msyh.ttc", "Hiragino Sans GB.ttc")

type Colour = tuple[int, int, int]


def shrunk_size(height: int, width: int, max_side: int) -> tuple[int, int]:
    scale = min(1.0, max_side / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def save_picture(picture: Image.Image, path: Path) -> None:
    with written_whole(path) as draft:
        # JPEG's usual colour subsampling would wash out lines one pixel wide.
        picture.save(draft, quality=92, subsampling=0, compress_level=1)


def draw_polygons(
    image: np.ndarray,
    polygons: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    scores: np.ndarray | None = None,
) -> Image.Image:
    """Draws [N, 4, 2] polygons on a [H, W, 3] uint8 image, which keeps its pixel coordinates.

    Args:
        labels: [N] indices into `class_names`.
        scores: [N], written beside the polygons where there are few enough to read.
    """
    picture = Image.fromarray(np.asarray(image)).convert("RGB")
    labels = np.asarray(labels, int)
    polygons = np.asarray(polygons, np.float64).reshape(-1, 4, 2)
    _draw_outlines(picture, polygons, labels)
    if scores is not None and len(scores) <= MAX_WRITTEN_SCORES:
        _write_scores(picture, polygons, labels, np.asarray(scores))
    counts = zip(*np.unique(labels, return_counts=True), strict=True)
    return _with_legend(picture, [(i, class_names[i] + f" ({n})" * int(n > 1)) for i, n in counts])


def draw_phrases(
    image: np.ndarray,
    polygons: np.ndarray,
    phrases: Sequence[str],
    scores: np.ndarray | None = None,
) -> Image.Image:
    """As `draw_polygons`, but phrases share a colour where one's box would hide another's."""
    picture = Image.fromarray(np.asarray(image)).convert("RGB")
    near = max(2, max(picture.size) / 300)  # pixels: about a line's thickness
    shown, labels = np.empty((0, 4, 2)), []
    for polygon in polygons:
        (same,) = np.nonzero((np.abs(shown - polygon) <= near).all(axis=(1, 2)))
        labels.append(int(same[0]) if len(same) else len(shown))
        shown = shown if len(same) else np.concatenate([shown, polygon[None]])
    _draw_outlines(picture, shown, np.arange(len(shown)))
    if scores is not None:
        phrases = [f"{text} ({score:.2f})" for text, score in zip(phrases, scores, strict=True)]
    return _with_legend(picture, sorted(zip(labels, phrases, strict=True)))


def class_colour(label: int) -> Colour:
    """Bright, so that it shows on radar; golden-ratio steps keep neighbouring classes apart."""
    hue, saturation = (0.33 + 0.618034 * label) % 1, (0.9, 0.6)[label // 8 % 2]
    red, green, blue = (round(255 * x) for x in colorsys.hsv_to_rgb(hue, saturation, 1))
    return red, green, blue


def _draw_outlines(picture: Image.Image, polygons: np.ndarray, labels: np.ndarray) -> None:
    pen, reach = ImageDraw.Draw(picture), 4 * max(picture.size)
    thickness = max(1, round(max(picture.size) / 900) + (len(polygons) <= MAX_WRITTEN_SCORES))
    # An untrained model's boxes can be astronomically large, or not numbers at all.
    for polygon, label in zip(np.clip(polygons, -reach, reach), labels, strict=True):
        if np.isfinite(polygon).all():
            ring = polygon[[0, 1, 2, 3, 0]].ravel().tolist()
            pen.line(ring, fill=class_colour(label), width=thickness)


def _write_scores(
    picture: Image.Image, polygons: np.ndarray, labels: np.ndarray, scores: np.ndarray
) -> None:
    size = _text_size(picture)
    pen, font = ImageDraw.Draw(picture), _font(size, east_asian=False)
    corners = np.nan_to_num(polygons.min(axis=1)) - (0, 1.3 * size)
    places = np.clip(corners, 0, (picture.width - 2.4 * size, picture.height - 1.3 * size))
    for (x, y), label, score in zip(places, labels, scores, strict=True):
        colour = class_colour(label)
        pen.text((x, y), f"{score:.2f}", colour, font, stroke_width=1, stroke_fill="black")


def _text_size(picture: Image.Image) -> int:
    return max(12, max(picture.size) // 80)


def _legend_entries(named: list[tuple[int, str]]) -> list[tuple[Colour | None, str]]:
    entries: list[tuple[Colour | None, str]] = [
        (class_colour(label), " ".join(text.split())) for label, text in named[:MAX_LEGEND_ENTRIES]
    ]
    if len(named) > len(entries):
        entries.append((None, f"and {len(named) - len(entries)} more"))
    return entries or [(None, "no objects")]


def _with_legend(picture: Image.Image, named: list[tuple[int, str]]) -> Image.Image:
    """`named` holds each entry's label, which gives its colour, and its text."""
    entries, size = _legend_entries(named), _text_size(picture)
    font = _font(size, east_asian=any(max(text, default="") >= "\u2e80" for _, text in entries))
    width, margin, line = max(picture.width, MIN_WIDTH), size // 2, round(1.5 * size)
    indent, placed = size + margin, []
    x, y = margin, picture.height + margin
    for colour, text in entries:
        lines = _wrapped(text, font, width - indent - 2 * margin)
        length = indent + round(max(map(font.getlength, lines)))
        if x > margin and (len(lines) > 1 or x + length > width - margin):
            x, y = margin, y + line
        placed += [(x, y + i * line, None if i else colour, part) for i, part in enumerate(lines)]
        x, y = width if len(lines) > 1 else x + length + size, y + (len(lines) - 1) * line

    page = Image.new("RGB", (width, y + line + margin // 2), (24, 24, 24))
    page.paste(picture)
    pen = ImageDraw.Draw(page)
    for x, y, colour, text in placed:
        if colour:
            pen.rectangle((x, y + 1, x + size - 1, y + size), fill=colour)
        pen.text((x + indent, y), text, "white", font)
    return page


def _wrapped(text: str, font: ImageFont.FreeTypeFont, room: int) -> list[str]:
    """At most three lines, broken at spaces where there are any."""
    lines: list[str] = []
    while len(lines) < 3:
        fits = min(len(text), 200)
        while fits > 1 and (length := font.getlength(text[:fits])) > room:
            fits = max(1, min(fits - 1, int(fits * room / length)))
        if fits == len(text):
            return [*lines, text]
        cut = space if (space := text.rfind(" ", 0, fits + 1)) > 0 else fits
        lines.append(text[:cut])
        text = text[cut:].lstrip()
    return [*lines[:-1], lines[-1][:-2] + "…"]


@cache
def _font(size: int, east_asian: bool) -> ImageFont.FreeTypeFont:
    for name in EAST_ASIAN_FONTS if east_asian else ():
        try:
            return ImageFont.truetype(name, size)
        except OSError:
            continue
    # Matplotlib's copy, found without the half second that importing it takes.
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
