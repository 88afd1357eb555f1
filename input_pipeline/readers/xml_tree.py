"""XML with line numbers, and with no entities."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from input_pipeline.readers import text
from input_pipeline.readers.problems import BadLabel

_OBJECT_TAGS = {"object", "HRSC_Object"}
_MAX_ELEMENTS = 2_000_000


@dataclass(frozen=True)
class Annotation:
    """A label file's root element, and each object in it with its line."""

    root: Element
    objects: list[tuple[int, Element]]


def parse_annotation(path: Path) -> Annotation:
    """Expat is driven directly, because ElementTree forgets lines."""
    text.ONE_IMAGE.check_size(path)
    content = path.read_bytes()
    if content.count(b"<") > 2 * _MAX_ELEMENTS:
        raise BadLabel(f"holds more than the limit of {_MAX_ELEMENTS:,} elements; split the file")
    parser, builder, objects = expat.ParserCreate(), TreeBuilder(), []

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = builder.start(tag, attributes)
        if tag in _OBJECT_TAGS:
            objects.append((parser.CurrentLineNumber, element))
            text.ONE_IMAGE.check_count(len(objects))

    def refuse_entity(*_: object) -> None:
        raise BadLabel("declares an XML entity; write its text in place", parser.CurrentLineNumber)

    parser.buffer_text = True
    parser.StartElementHandler = start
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
    return Annotation(builder.close(), objects)


def numbers(element: Element, tags: tuple[str, ...]) -> list[float]:
    """The values of these children."""
    try:
        return [float(element.findtext(tag, "")) for tag in tags]
    except ValueError:  # Again, slowly, to name the one at fault.
        return [text.number(element.findtext(tag, ""), f"<{tag}>") for tag in tags]
