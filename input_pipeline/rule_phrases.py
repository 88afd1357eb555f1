"""Phrases made by rule from an image's labels, each of which fits exactly one object.

Where a phrase can be read in two ways (the leftmost by its centre, or by its tip), the same object
must win by both. Every direction word here is one that `directions` can restate.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
import shapely

from input_pipeline.classes import class_key
from input_pipeline.polygons import polygon_areas, polygons_to_boxes
from input_pipeline.records import LabelledImage

type Kind = Literal["class", "position", "size", "relation"]
KINDS: tuple[Kind, ...] = ("class", "position", "size", "relation")

# By how much the object meant must lead the next.
PLACE_LEAD = 0.04  # of the image's longer side
AREA_RATIO = 1.4
LENGTH_RATIO = 1.25


class Side(NamedTuple):
    """A direction in the image, with north at the top."""

    step: tuple[int, int]  # (x, y), with y down
    plain: str
    compass: str
    beside: str


SIDES = (
    Side((-1, 0), "left", "west", "to the left of"),
    Side((1, 0), "right", "east", "to the right of"),
    Side((0, -1), "top", "north", "above"),
    Side((0, 1), "bottom", "south", "below"),
)


class Fact(NamedTuple):
    """Ways to say one thing that is true of the object numbered `target` and of no other."""

    kind: Kind
    target: int
    wordings: Sequence[str]


type _Finding = tuple[int | None, Sequence[str]]  # the object, if one is clear, and its wordings


@dataclass(frozen=True)
class _Group:
    """The N objects that a noun could mean: their [N] numbers and [N, 4, 2] corners."""

    noun: str
    numbers: np.ndarray
    polygons: np.ndarray

    @property
    def centres(self) -> np.ndarray:
        return self.polygons.mean(axis=1)

    def without(self, number: int) -> "_Group":
        others = self.numbers != number
        return _Group(self.noun, self.numbers[others], self.polygons[others])

    def facts(self, kind: Kind, findings: Iterable[_Finding]) -> list[Fact]:
        return [Fact(kind, int(self.numbers[i]), words) for i, words in findings if i is not None]


def facts_about(record: LabelledImage, height: int, width: int) -> list[Fact]:
    """All that the rules can say. A difficult object is a rival, but is never meant or named."""
    size, lead = np.array([width, height]), PLACE_LEAD * max(height, width)
    in_view = ((centres := record.polygons.mean(axis=1)) >= 0) & (centres <= size)
    clear = in_view.all(axis=1) & ~record.difficult
    groups, facts, landmarks = _groups(record), [], []
    for group in groups:
        if len(group.numbers) == 1:
            facts.append(Fact("class", int(group.numbers[0]), [f"the {group.noun}"]))
            landmarks.append(facts[-1])
        else:
            facts += group.facts("position", _by_position(group, size, lead))
            facts += group.facts("size", _by_size(group))
            landmarks += group.facts("size", [_largest(group)])
    for landmark, group in product(landmarks, groups):
        others = group.without(landmark.target)
        if clear[landmark.target] and len(others.numbers) > 1:
            outline, name = record.polygons[landmark.target], landmark.wordings[0]
            facts += others.facts("relation", _by_relation(others, outline, name, lead))
    return [fact for fact in facts if clear[fact.target]]


def leader(values: np.ndarray, lead: float, second_view: np.ndarray | None = None) -> int | None:
    """The index of the greatest of two or more values, if it is `lead` above the next.

    It must also be the sole greatest of `second_view`, another measure of the same thing.
    """
    if len(values) < 2 or np.ptp(np.sort(values)[-2:]) < lead:
        return None
    best = int(values.argmax())
    return best if second_view is None or (second_view >= second_view[best]).sum() == 1 else None


def furthest_wordings(noun: str, side: Side) -> list[str]:
    """The first two are those of the generated scenes."""
    return [
        f"the {side.plain}most {noun}",
        f"the {noun} furthest to the {side.compass}",
        f"the {side.compass}ernmost {noun}",
        f"the {noun} farthest to the {side.plain}",
        f"the {noun} closest to the {side.plain} edge",
        f"the {noun} nearest the {side.plain} of the image",
    ]


def _groups(record: LabelledImage) -> list[_Group]:
    """One for each class, unless an object that could be a rival was skipped in reading."""
    nouns, skipped = ([_noun(name) for name in names] for names in (record.classes, record.skipped))
    groups = []
    for noun in dict.fromkeys(nouns):
        if not any(_is_a(other, noun) for other in skipped):
            numbers = np.flatnonzero([_is_a(other, noun) for other in nouns])
            groups.append(_Group(noun, numbers, record.polygons[numbers]))
    return groups


def _noun(name: str) -> str:
    return class_key(name).replace("-", " ").strip()


def _is_a(noun: str, wider: str) -> bool:
    """Where `vehicle` and `small vehicle` are both classes, "the vehicle" fits either."""
    return f" {noun}".endswith(f" {wider}")


def _by_position(group: _Group, size: np.ndarray, lead: float) -> Iterator[_Finding]:
    noun, centres = group.noun, group.centres
    for side in SIDES:
        tips = (group.polygons @ side.step).max(axis=1)
        yield leader(centres @ side.step, lead, tips), furthest_wordings(noun, side)
        beyond_middle = (centres - size / 2) @ side.step
        wordings = [
            f"the {noun} on the {side.plain}",
            f"the {noun} in the {side.plain} half of the image",
            f"the {noun} in the {side.compass}",
        ]
        yield _alone(beyond_middle >= lead, beyond_middle > -lead), wordings
    for across, down in product(SIDES[:2], SIDES[2:]):
        corner = size / 2 * (1 + np.add(across.step, down.step))
        names = f"{down.plain} {across.plain}", f"{down.compass}-{across.compass}"
        nearest, _ = _nearest_and_furthest(group, corner[None], lead)
        yield nearest, _near_wordings(noun, *(f"the {name} corner" for name in names))
    nearest, furthest = _nearest_and_furthest(group, size[None] / 2, lead)
    middles = "the centre", "the center of the image", "the middle of the image"
    yield nearest, [f"the most central {noun}", *_near_wordings(noun, *middles)]
    yield furthest, _far_wordings(noun, *middles)


def _by_size(group: _Group) -> Iterator[_Finding]:
    noun, (areas, lengths) = group.noun, _log_sizes(group)
    yield _largest(group)
    smallest = [f"the smallest {noun}", f"the {noun} with the smallest area"]
    yield leader(-areas, np.log(AREA_RATIO), -lengths), smallest
    yield leader(lengths, np.log(LENGTH_RATIO)), [f"the longest {noun}"]
    yield leader(-lengths, np.log(LENGTH_RATIO)), [f"the shortest {noun}"]


def _largest(group: _Group) -> _Finding:
    noun, (areas, lengths) = group.noun, _log_sizes(group)
    wordings = [f"the largest {noun}", f"the biggest {noun}", f"the {noun} with the largest area"]
    return leader(areas, np.log(AREA_RATIO), lengths), wordings


def _log_sizes(group: _Group) -> tuple[np.ndarray, np.ndarray]:
    """Areas and lengths, as logarithms, so that a lead is a ratio."""
    return np.log(polygon_areas(group.polygons)), np.log(polygons_to_boxes(group.polygons)[:, 2])


def _by_relation(group: _Group, landmark: np.ndarray, name: str, lead: float) -> Iterator[_Finding]:
    """To another object, given its [4, 2] corners and the words for it."""
    noun, middle = group.noun, landmark.mean(axis=0)
    nearest, furthest = _nearest_and_furthest(group, landmark, lead)
    yield nearest, _near_wordings(noun, name)
    yield furthest, _far_wordings(noun, name)
    for side in SIDES:
        along, across = ((group.centres - middle) @ step for step in (side.step, side.step[::-1]))
        edge = ((landmark - middle) @ side.step).max()
        squarely = (along >= max(lead, edge)) & (along >= np.abs(across))
        wordings = [f"the {noun} {side.beside} {name}", f"the {noun} {side.compass} of {name}"]
        yield _alone(squarely, along > -lead), wordings


def _nearest_and_furthest(
    group: _Group, place: np.ndarray, lead: float
) -> tuple[int | None, int | None]:
    """From a [1, 2] point or [4, 2] outline, both between centres and between edges."""
    apart = np.linalg.norm(group.centres - place.mean(axis=0), axis=1)
    shape = shapely.polygons(place) if len(place) > 1 else shapely.points(place)
    gaps = shapely.distance(shapely.polygons(group.polygons), shape)
    return leader(-apart, lead, -gaps), leader(apart, lead, gaps)


def _alone(surely: np.ndarray, arguably: np.ndarray) -> int | None:
    """The index of the object that surely fits, if no other even arguably does."""
    return int(surely.argmax()) if surely.any() and arguably.sum() == 1 else None


def _near_wordings(noun: str, *places: str) -> list[str]:
    return [f"the {noun} {near} {place}" for place in places for near in ("nearest", "closest to")]


def _far_wordings(noun: str, *places: str) -> list[str]:
    return [
        f"the {noun} {far} from {place}" for place in places for far in ("furthest", "farthest")
    ]
