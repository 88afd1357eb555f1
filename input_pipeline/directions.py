"""Restating a phrase for a flipped or turned image: "left" becomes "right", and so on.

A phrase is restated only where that is safe. One that is not keeps its image as it is, which
costs a little variety; a wrong restatement would teach the model the opposite of the truth.
"""

import re

from input_pipeline.symmetry import FLIP_X, FLIP_Y, SYMMETRIES, TRANSPOSE

type Step = tuple[int, int]  # (x, y), with y down

_STEPS: tuple[Step, ...] = ((-1, 0), (1, 0), (0, -1), (0, 1))
# A family's words for each of _STEPS; None where it has none that fits the same sentence.
_FAMILIES = (
    ("left", "right", "top", "bottom"),
    ("west", "east", "north", "south"),
    (None, None, "upper", "lower"),
    (None, None, "above", "below"),
)
_WORDS = {
    word: (family, _STEPS[i]) for family in _FAMILIES for i, word in enumerate(family) if word
}
_ROOT = "|".join(_WORDS)
_ENDING = "ernmost|ern|most|wards?"
_DIRECTION = re.compile(rf"\b({_ROOT})(?:([- ]?)({_ROOT}))?((?:{_ENDING})?)\b", re.IGNORECASE)

# Words that speak of direction, or only seem to, in ways that no table can restate.
_UNSAFE = re.compile(
    r"\b(\w*(left|(?<!b)right|north|south)\w*|(east|west|top|bottom|upper|lower)\w*|up|down|upwards?"
    r"|downwards?|under|underneath|beneath|over|atop|high(er|est)|lowest|front|foreground"
    r"|background|behind|back|rear|port ?side|starboard|(anti|counter)?clockwise|clock|oclock"
    r"|first|second|third|fourth|fifth|last|\d+(st|nd|rd|th)|degrees?|[ns][ew]|[nsew]|[xy]"
    r"|azimuth|range|heading|bearing|diagonal\w*)\b|\d",
    re.IGNORECASE,
)
# "Right", "top", "lower" and "above" have other senses, so they count only in settings like these.
_ARTICLE_BEFORE = re.compile(r"(^|\b(the|its|far|very|extreme|middle|cent(er|re))[- ])$", re.I)
_PLACE_AFTER = re.compile(r"[- ](of|side|edge|corner|half|part|middle|cent(er|re))\b", re.I)
_LANDMARK_AFTER = re.compile(r"\W*$| (the|an?|it|them)\b(?! (average|median|mean|usual))", re.I)
_IDIOM = re.compile(r"\bon top of\b|\bright[- ]angle|^right\b(?! (of|side))", re.I)
_ENGLISH = re.compile(
    rf"\b(the|with|and|that|which|from|near\w*|ships?|bright|large|small)\b|{_DIRECTION.pattern}",
    re.IGNORECASE,
)
_TIED_TO_AXES = re.compile(
    r"\b(horizontal\w*|vertical\w*|rows?|columns?|tall\w*|wide\w*|width|height|sideways"
    r"|(left|right)[- ]hand|(left|right|top|bottom) of (?!the (image|scene|picture))\w+)\b",
    re.IGNORECASE,
)


def restatements(phrase: str) -> list[str | None]:
    """The phrase under each of the eight symmetries; None where it cannot be restated safely."""
    # The tables are English: in another language, a direction word would go unnoticed.
    english = _ENGLISH.search(phrase) and all(c.isascii() for c in phrase if c.isalpha())
    unsafe = _IDIOM.search(phrase) or _UNSAFE.search(_DIRECTION.sub(" ", phrase))
    if not english or unsafe or not all(map(_is_spatial, _DIRECTION.finditer(phrase))):
        return [phrase, *[None] * (SYMMETRIES - 1)]
    return [phrase, *(_restated(phrase, symmetry) for symmetry in range(1, SYMMETRIES))]


def _is_spatial(match: re.Match[str]) -> bool:
    word, _, second, ending = (str(part or "").lower() for part in match.groups())
    before, after = match.string[: match.start()], match.string[match.end() :]
    if word in ("above", "below"):
        return not second and bool(_LANDMARK_AFTER.match(after))
    if second in ("above", "below"):  # "right above the pier"
        return False
    if ending or second or word in ("west", "east", "north", "south"):
        return True
    placed = _PLACE_AFTER.match(after)
    return bool(placed if word in ("upper", "lower") else placed or _ARTICLE_BEFORE.search(before))


def _restated(phrase: str, symmetry: int) -> str | None:
    if symmetry & TRANSPOSE and _TIED_TO_AXES.search(phrase):
        return None
    try:
        return _DIRECTION.sub(lambda match: _restated_match(match, symmetry), phrase)
    except LookupError:
        return None


def _restated_match(match: re.Match[str], symmetry: int) -> str:
    first, joint, second, ending = match.groups()
    words = [_moved(word.lower(), symmetry) for word in (first, second) if word]
    if symmetry & TRANSPOSE:
        words.reverse()  # "north-east" turns into "south-east", not "east-south"
    text = (joint or "").join(words) + ending.lower()
    return text.capitalize() if first[0].isupper() else text


def _moved(word: str, symmetry: int) -> str:
    family, (x, y) = _WORDS[word]
    x, y = (y, x) if symmetry & TRANSPOSE else (x, y)
    moved = family[_STEPS.index((-x if symmetry & FLIP_X else x, -y if symmetry & FLIP_Y else y))]
    if moved is None:
        raise LookupError(word)
    return moved
