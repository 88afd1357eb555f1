"""What is timed on a CPU, against what, and the ratio aimed at."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.timing import Case

_YARDSTICK_THEN = 0.028  # seconds, on the machine where the authors' TACMT was timed
_TACMT_PHRASE, _TACMT_STEP = 1.07, 9.0  # seconds there, at 512 pixels; the step is of batch 2


@dataclass(frozen=True)
class Row:
    """The ratio is `factor` times the other side's seconds (or 1, if there is none) over ours."""

    name: str
    needs: tuple[Case, ...]
    ours: Case
    other: Case | None
    target: float = 1
    factor: float = 1

    @property
    def cases(self) -> list[Case]:
        return [self.ours, self.other] if self.other else [self.ours]

    @property
    def needs_peer(self) -> bool:
        return bool(self.other and self.other.needs_peer)


def box_rows(source: str, scale: float) -> Iterator[Row]:
    """`source` is the workloads' module, and `scale` multiplies the number of boxes."""

    def beside_peer(name: str, needs: Case, case: str, target: float, **options: Any) -> Row:
        sides = (Case(f"{side}.{case}", **options) for side in ("ours", "peers"))
        return Row(name, (needs,), next(sides), next(sides), target)

    for kind, count, others, target in (("dense", 2000, 2000, 10), ("scattered", 20000, 500, 1)):
        count = int(count * scale)
        pairs = Case("inputs.pairs", source=source, kind=kind, count=count, others=others)
        yield beside_peer(f"IoU, {kind}, {count:,} x {others:,}", pairs, "iou", target)
    for objects in (int(100 * scale), int(500 * scale)):
        pairs = Case("inputs.pairs", source=source, kind="anchors", count=1024, others=objects)
        yield beside_peer(f"assignment, 21,824 x {objects:,}", pairs, "assignment", 2)
    for count in (int(2000 * scale), int(20000 * scale)):
        boxes = Case("inputs.candidates", source=source, count=count)
        yield beside_peer(f"NMS, {count:,}", boxes, "nms", 1)
    images = int(250 * scale)
    files = Case("inputs.submission", source=source, images=images)
    yield beside_peer(f"score, {200 * images:,} detections", files, "score", 3, images=images)


def detector_rows(source: str, side: int, objects: int) -> Iterator[Row]:
    tile = Case("inputs.tile", source=source, side=side, objects=objects)
    converted = tile, Case("peers.checkpoint"), Case("inputs.converted_run")
    works = {"detect": f"predict, {side}", "train_detector": f"train, {side}, {objects} objects"}
    for (case, work), target in zip(works.items(), (2, 4), strict=True):
        sides = Case(f"ours.{case}", run="converted"), Case(f"peers.{case}")
        yield Row(f"S2ANet {work}", converted, *sides, target)

    sides = Case("ours.detect", tuned=False, run="converted"), Case("peers.detect")
    yield Row(f"S2ANet predict, {side}, ours on glibc's defaults", converted, *sides, 2)

    caps = [f"data.tile_size={side}"]
    plain = _run("plain", "s2anet_r50_dota", *caps)
    for keys, goal in (("1024", 1 / 1.15), ("null", 0)):
        needs = tile, plain, _run(keys, "hq_s2anet_r50_dota", f"model.max_keys={keys}", *caps)
        for case, work in works.items():
            sides = Case(f"ours.{case}", run=keys), Case(f"ours.{case}", run="plain")
            yield Row(f"HQ-S2ANet {work}, max_keys {keys}", needs, *sides, goal)
    scene = Case("ours.search_scene", run="plain", across=2)
    network = Case("ours.network_alone", run="plain", tiles=4)
    yield Row(f"scene of 4 tiles, {side}", (tile, plain), scene, network, 1 / 1.1)


def grounder_rows(side: int) -> Iterator[Row]:
    """At another side than 512, the baseline is scaled by area, which is only an estimate."""
    per_second = (side / 512) ** 2 / _YARDSTICK_THEN
    runs = {
        form: _run(form, "tacmt_r50_sarvg", f"model.variant={form}", f"data.image_size={side}")
        for form in ("released", "paper")
    }
    for form, phrases, target in (("released", 3, 3), ("paper", 3, 2), ("released", 1, 1.5)):
        ours, factor = Case("ours.ground", run=form, phrases=phrases), phrases * _TACMT_PHRASE
        name = f"TACMT {form}, {phrases} phrase(s), {side}"
        yield Row(name, (runs[form],), ours, Case("ours.yardstick"), target, factor * per_second)
    sides = Case("ours.train_grounder", run="released"), Case("ours.yardstick")
    yield Row(
        f"TACMT train, batch 2, {side}", (runs["released"],), *sides, 2, _TACMT_STEP * per_second
    )


def budget_rows(source: str) -> Iterator[Row]:
    boxes = Case("inputs.candidates", source=source, count=200_000)
    yield Row("merging 200,000 boxes", (boxes,), Case("ours.merge"), None, factor=3)
    yield Row("pipeline, 160 tiles of 1024", (), Case("ours.pipeline", tiles=160), None, factor=2)
    yield Row("rs-jax --help", (), Case("ours.help_text"), None, factor=0.5)
    needs = (
        Case("inputs.tile", source=source, side=384, objects=1),
        _run("small", "hq_s2anet_r18_cpu"),
    )
    yield Row(
        "rs-jax predict, one chip", needs, Case("ours.predict_chip", run="small"), None, factor=5
    )


def _run(name: str, config: str, *settings: str) -> Case:
    return Case("inputs.random_run", name=name, config=config, settings=settings)
