"""What `rs-jax inspect` prints."""

from collections.abc import Iterator
from typing import Any

from input_pipeline.records import Problem


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    """The report of `inspect_dataset`, for reading."""
    yield f"{report['root']} ({report['format']})"
    yield f"images: {report['images']:,}, objects: {report['objects']:,}"
    for key in ("missing_images", "unlabelled_images", "skipped_objects", "difficult_objects"):
        if report[key]:
            yield f"  {key.replace('_', ' ')}: {report[key]:,}"
    splits = {name: counts.values() for name, counts in report["splits"].items()}
    sizes = {key.replace("_", " "): s.values() for key, s in report["sizes"].items() if s}
    yield from _table(("split", "images", "objects"), splits)
    yield from _table(("class", "objects"), {name: [n] for name, n in report["classes"].items()})
    yield from _table(("pixels", "least", "median", "most"), sizes)
    yield f"\nproblems: {len(report['problems']) or 'none'}"
    for problem in report["problems"]:
        yield f"  {'error' if problem['fatal'] else 'warning'}: {Problem(**problem)}"


def _table(header: tuple[str, ...], rows: dict[str, Any]) -> Iterator[str]:
    if rows:
        width = max(map(len, [header[0], *rows]))
        yield f"\n{header[0]:<{width}}" + "".join(f"{title:>10}" for title in header[1:])
        for name, values in rows.items():
            yield f"{name:<{width}}" + "".join(f"{value:>10,.0f}" for value in values)
