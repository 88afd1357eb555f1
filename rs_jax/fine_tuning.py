"""Starting a run from another run's weights."""

import logging

from flax.traverse_util import flatten_dict, unflatten_dict

from rs_core.errors import UserError
from rs_core.weights.porting import Variables, some_of
from rs_jax.loading import load
from rs_jax.runs import Run
from s2a_jax.config import S2ANetConfig
from tacmt_jax.config import TACMTConfig

log = logging.getLogger(__name__)
_HEADS = "fam", "odm"


def started_from(source: str, run: Run, fresh: Variables) -> Variables:
    """`fresh`, with every weight that the run in `source` has in the same name and shape.

    A layer is kept only if its outputs mean the same. What stays fresh is logged.
    """
    earlier = load(source)
    unfit = _other_meanings(earlier.run, run)
    old, new = flatten_dict(earlier.variables), flatten_dict(fresh)
    reset = set()
    for path, weight in new.items():
        layer = "/".join(path[1:-1])
        fits = path in old and old[path].shape == weight.shape
        if fits and layer not in unfit:
            new[path] = old[path]
        else:
            reset.add(layer)
    dropped = {"/".join(path[1:-1]) for path in old.keys() - new.keys()}
    if any(layer.startswith("backbone/") for layer in reset | dropped):
        raise UserError(f"{source} has another backbone. Set model.backbone as in its config.yaml.")
    log.info(f"Starting from {source}.")
    if reset:
        log.info(f"These layers start afresh: {some_of(sorted(reset))}.")
    if dropped:
        log.warning(f"This model has no place for its layers {some_of(sorted(dropped))}.")
    return unflatten_dict(new)


def _other_meanings(earlier: Run, run: Run) -> list[str]:
    layers = []
    if earlier.manifest.class_names != run.manifest.class_names:
        layers += [f"heads/{head}_cls/out" for head in _HEADS]
    old, new = earlier.config.model, run.config.model
    if isinstance(old, S2ANetConfig) and isinstance(new, S2ANetConfig):
        if old.smooth_angles != new.smooth_angles:
            layers += ["heads/fam_reg/out"]
        if old.head_norm != new.head_norm:
            layers += [f"heads/{head}_{kind}/out" for head in _HEADS for kind in ("cls", "reg")]
    if isinstance(new, TACMTConfig) and new.proposals != getattr(old, "proposals", None):
        layers += ["selection/box_head/linear2", "selection/scorer/looks_weights"]
        layers += [f"decoder/box_head{i}/linear2" for i in range(new.decoder_layers)]
    return layers
