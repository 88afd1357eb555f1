"""A table of images and the phrases to ask of each, with no boxes."""

from pathlib import Path

from input_pipeline.readers.folder import absolute
from input_pipeline.readers.phrase_tables import table_rows
from input_pipeline.readers.phrases import checked_phrase
from input_pipeline.readers.problems import BadLabel, noting
from input_pipeline.records import Problem
from rs_core.errors import UserError


def read_queries(path: Path) -> list[tuple[Path, str]]:
    """(image, phrase) for each row of a CSV or JSON Lines file. Paths are relative to the file."""
    queries: list[tuple[Path, str]] = []
    problems: list[Problem] = []
    with noting(problems, path):
        for line, row in table_rows(path, problems):
            with noting(problems, path, line):
                image = row.get("image")
                if not isinstance(image, str) or not image.strip() or "\0" in image:
                    raise BadLabel("names no `image`; a row needs image and phrase")
                image_path = absolute(path.parent / image.strip().replace("\\", "/"))
                queries.append((image_path, checked_phrase(row.get("phrase"))))
    if problems:
        raise UserError("\n".join(map(str, problems[:5])))
    if not queries:
        raise UserError(f"{path} has no rows of `image` and `phrase`.")
    return queries
