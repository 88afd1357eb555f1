"""Reading settings from the Python config that OpenMMLab stores as text in a checkpoint."""

import ast
import re
from typing import Any

_COMMENT = re.compile(r"#.*")
_FLAT_VALUE = r"""[\[(][-+\w\s.,]*[\])]|'\w*'|"\w*"|[-+\w.]+"""


def stated_values(text: str, name: str) -> list[Any]:
    """Every plain value given as `name=value`, in order, with lists as tuples. Nothing is run.

    `name` is a regular expression. A value that is a variable or an expression is passed over.
    """
    values = []
    for literal in re.findall(rf"\b(?:{name})\s*=\s*({_FLAT_VALUE})", _COMMENT.sub("", text)):
        try:
            value = ast.literal_eval(literal)
        except (ValueError, SyntaxError):
            continue
        values.append(tuple(value) if isinstance(value, list) else value)
    return values


def stated_numbers(text: str, name: str, count: int) -> tuple[float, ...] | None:
    """The last list of `count` numbers given for `name`: later lines override inherited ones."""
    for value in reversed(stated_values(text, name)):
        numbers = isinstance(value, tuple) and all(isinstance(x, int | float) for x in value)
        if numbers and len(value) == count:
            return tuple(map(float, value))
    return None
