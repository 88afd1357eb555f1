"""Timing two sides in turn, after checking that they give the same answer."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from rs_jax.allocator import ALLOCATOR_SETTINGS

# Freed memory is kept, in huge pages, as ours is. The peers also keep glibc's small-block caches.
_PEERS_ALLOCATOR = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
_REPEATS = 5
_AGREEING = 0.97  # not all: the peers' IoU is wrong on collinear edges, and close scores swap


class Case:
    """A function of `benchmarks`, such as `ours.nms`, with its options."""

    def __init__(self, name: str, /, *, tuned: bool = True, **options: Any) -> None:
        """Unless `tuned`, it runs on glibc's default settings, as a user's own program does."""
        self.name, self.tuned, self.options = name, tuned, options

    @property
    def needs_peer(self) -> bool:
        return self.name.startswith("peers.")


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median, warm
    first: float  # with compilation
    gibibytes: float  # the process's peak


@dataclass(frozen=True)
class Bench:
    folder: Path
    peer_python: str | None
    _prepared: set[Case] = field(default_factory=set)

    def prepare(self, case: Case) -> None:
        """Runs a case that writes files, unless it has already run."""
        if case not in self._prepared:
            with self._worker(case):
                self._prepared.add(case)

    def time(self, cases: list[Case], *, same_answer: bool) -> list[Timing]:
        answers = [self.folder / f"answer{i}.npy" for i in range(len(cases))]
        with ExitStack() as stack:
            workers, firsts = [], []
            for case, answer in zip(cases, answers, strict=True):
                workers.append(stack.enter_context(self._worker(case)))
                firsts.append(self._ask(workers[-1], answer if same_answer else "")[0])
            if same_answer:
                _require_agreement(cases[0].name, *map(np.load, answers))
            rounds = np.array([[self._ask(worker) for worker in workers] for _ in range(_REPEATS)])
        return [
            Timing(median(rounds[:, i, 0]), first, rounds[-1, i, 1])
            for i, first in enumerate(firsts)
        ]

    def _ask(self, worker: Any, answer: Path | str = "") -> list[float]:
        print(answer, file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    @contextmanager
    def _worker(self, case: Case) -> Iterator[subprocess.Popen[str]]:
        python = self.peer_python if case.needs_peer else sys.executable
        allocator = _PEERS_ALLOCATOR if case.needs_peer else ALLOCATOR_SETTINGS
        caches = {"RS_JAX_CACHE": str(self.folder / "cache"), "PYTHONDONTWRITEBYTECODE": ""}
        log = self.folder / f"{case.name}.log"
        with (
            log.open("w") as errors,
            subprocess.Popen(
                [
                    str(python),
                    "-m",
                    "benchmarks.worker",
                    case.name,
                    self.folder,
                    json.dumps(case.options),
                ],
                cwd=Path(__file__).parents[1],
                env=os.environ | (allocator if case.tuned else {}) | caches,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            ) as worker,
        ):
            try:
                yield worker
            finally:
                worker.communicate()
                if worker.returncode:
                    raise RuntimeError(f"{case.name} failed:\n{log.read_text()[-3000:]}")


def _require_agreement(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    something = (ours > 0) | (theirs > 0)  # most of an answer is "no overlap" or "background"
    if not np.isclose(ours, theirs, rtol=1e-3, atol=1e-4)[something].mean() >= _AGREEING:
        raise RuntimeError(f"{name} gives {ours}, but the peer gives {theirs}")
