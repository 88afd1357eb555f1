"""The `train` section of a config."""

from dataclasses import dataclass, field
from typing import Literal

from rs_core.errors import UserError
from rs_core.settings import Settings


@dataclass(frozen=True)
class TrainConfig(Settings):
    """How long and how fast to train. Parameters are named by patterns such as `backbone/*`.

    Attributes:
        steps: Overrides the length of the run. Settings in epochs stretch with it.
            If neither it nor `epochs` is set, the length is chosen from the data.
        batch_size: Examples in an optimiser step, over all devices.
        device_batch: At most this many pass through a device at once; the rest are accumulated.
        optimizer: `muon` is for kernels, with AdamW for the rest, at the same rate.
        rate_batch: The batch size that `rate` is for; the rate is scaled to `batch_size`.
        warmup_from: The share of the rate that warm-up starts at.
        drop_epochs: With the `drops` schedule, the rate falls tenfold after each of these.
        rate_factors: The first pattern that matches a parameter multiplies its rate.
        frozen: Never trained.
        frozen_at_first: Not trained until `thaw_epoch` epochs are done.
        precision: Of the network; `auto` is bfloat16 on an accelerator and float32 on a CPU.
        remat: Recomputes blocks for the gradient, which saves memory and changes no result.
        evaluate_every: In steps; once an epoch if not set. Each evaluation saves a checkpoint.
    """

    epochs: int | None = 12
    steps: int | None = None
    batch_size: int = 2
    device_batch: int | None = None
    seed: int = 0

    optimizer: Literal["sgd", "adamw", "muon"] = "adamw"
    rate: float = 1e-4
    rate_batch: int | None = None
    weight_decay: float = 1e-4
    clip_norm: float = 35.0
    schedule: Literal["cosine", "drops"] = "cosine"
    warmup_steps: int = 0
    warmup_epochs: int = 0
    warmup_from: float = 0.0
    drop_epochs: tuple[int, ...] = ()
    rate_factors: dict[str, float] = field(default_factory=dict)
    frozen: tuple[str, ...] = ()
    frozen_at_first: tuple[str, ...] = ()
    thaw_epoch: int = 0

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    remat: bool = False
    log_every: int = 20
    checkpoint_every: int = 1000
    evaluate_every: int | None = None

    def __post_init__(self) -> None:
        self.require_positive("epochs", "steps", "batch_size", "device_batch", "rate", "rate_batch")
        self.require_positive("clip_norm", "log_every", "checkpoint_every", "evaluate_every")
        self.require_fraction("warmup_from")
        for name in ("seed", "weight_decay", "warmup_steps", "warmup_epochs", "thaw_epoch"):
            if getattr(self, name) < 0:
                raise UserError(f"{name} cannot be negative")
        if not self.epochs and (self.warmup_epochs or self.drop_epochs or self.thaw_epoch):
            raise UserError("warmup_epochs, drop_epochs and thaw_epoch need epochs to be set")

    def total_steps(self, examples: int) -> int:
        """The length of a run on this many training examples."""
        return self.steps or (self.epochs or 1) * -(-examples // self.batch_size)

    def step_of(self, epoch: int, total_steps: int) -> int:
        """The step at which `epoch` epochs are done."""
        return epoch * total_steps // (self.epochs or 1)
