"""XML with line numbers, and with no entities."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from input_pipeline.readers import text
from input_pipeline.readers.problems import BadLabel

_OBJECT_START = re.compile(rb"<(?:!--.*?(?:-->|\Z)|(?P<tag>object|HRSC_Object)[\s>/])", re.DOTALL)
_MAX_ELEMENTS = 2_000_000


@dataclass(frozen=True)
class Annotation:
    """A label file's root element, and each object in it with its line."""

    root: Element
    objects: list[tuple[int, Element]]


def parse_annotation(path: Path) -> Annotation:
    text.ONE_IMAGE.check_size(path)
    content = path.read_bytes()
    if content.count(b"<") > 2 * _MAX_ELEMENTS:
        raise BadLabel(f"holds more than the limit of {_MAX_ELEMENTS:,} elements; split the file")
    root = _parse(content)
    objects = list(root.iter("HRSC_Object" if root.tag == "HRSC_Image" else "object"))
    text.ONE_IMAGE.check_count(len(objects))
    return Annotation(root, list(zip(_object_lines(content), objects, strict=False)))


def _parse(content: bytes) -> Element:
    """Expat is driven directly: ElementTree expands entities, and defusedxml is far slower."""
    parser, builder = expat.ParserCreate(), TreeBuilder()

    def refuse_entity(*_: object) -> None:
        raise BadLabel("declares an XML entity; write its text in place", parser.CurrentLineNumber)

    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        message = f"is not valid XML in UTF-8: {expat.ErrorString(error.code)}"
        raise BadLabel(message, error.lineno) from None
    except (ValueError, LookupError):
        raise BadLabel("declares an encoding that cannot be read; save it as UTF-8") from None
    finally:
        parser.EntityDeclHandler = None  # a cycle would keep every tree until a collection
    return builder.close()


def _object_lines(content: bytes) -> Iterator[int]:
    """Found in the text, as asking the parser at every element doubles the time. Never ends."""
    line, position = 1, 0
    for found in _OBJECT_START.finditer(content):
        if found["tag"]:
            line += content.count(b"\n", position, found.start())
            position = found.start()
            yield line
    yield from itertools.repeat(0)  # UTF-16, where no tag is found: the lines are unknown


def numbers(element: Element, tags: tuple[str, ...]) -> list[float]:
    """The values of these children."""
    try:
        return list(map(float, map(element.findtext, tags)))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # Again, slowly, to name the one at fault.
        return [text.number(element.findtext(tag, ""), f"<{tag}>") for tag in tags]
