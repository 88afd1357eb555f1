"""A run's scalars, as JSON Lines and as TensorBoard events."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from rs_core.files import written_whole
from rs_core.training.hosts import is_leader


class MetricsLog:
    """Appends to `metrics.jsonl`, after forgetting the steps beyond `start`, which are redone.

    On any host but the leader, it writes nothing.
    """

    def __init__(self, folder: Path, start: int) -> None:
        self._path = folder / "metrics.jsonl"
        if not is_leader():
            return
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() else []
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= start]
        with written_whole(self._path) as draft:
            draft.write_text("".join(kept))
        # An absolute path, which tensorboardX cannot take for a bucket's address.
        self._board = SummaryWriter(str(folder.resolve() / "tensorboard"), purge_step=start + 1)

    def write(self, step: int, split: str, scalars: Mapping[str, float]) -> None:
        if not is_leader():
            return
        finite = {name: value for name, value in scalars.items() if math.isfinite(value)}
        with self._path.open("a") as file:
            print(
                json.dumps({"step": step, "split": split, **dict.fromkeys(scalars), **finite}),
                file=file,
            )
        for name, value in finite.items():
            self._board.add_scalar(f"{split}/{name}", value, step)

    def close(self) -> None:
        if is_leader():
            self._board.close()
