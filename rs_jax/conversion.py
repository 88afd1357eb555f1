"""Making a run from a PyTorch checkpoint of S2ANet or of the authors' TACMT."""

import logging
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from input_pipeline.classes import DOTA_CLASSES
from rs_core.errors import UserError
from rs_core.files import written_whole
from rs_core.training.checkpoints import Checkpoints
from rs_core.weights.porting import state_dict_in
from rs_core.weights.torch_pickle import load_torch_file
from rs_jax.runs import Manifest, Run
from rs_jax.schema import DetectionConfig, GroundingConfig
from s2a_jax.convert import convert_s2anet, is_s2anet
from tacmt_jax.convert import convert_tacmt, is_tacmt
from tacmt_jax.rtdetr import is_rtdetr
from tacmt_jax.text import Text, pretrained_tokenizer

log = logging.getLogger(__name__)


def convert(
    checkpoint: str | Path,
    run: str | Path,
    *,
    classes: tuple[str, ...] = (),
    tokenizer: str = "google-bert/bert-base-uncased",
) -> Path:
    """Writes the run folder, whole or not at all. Nothing in the file is executed.

    Args:
        classes: A detector's class names, in order, in place of those in the file.
        tokenizer: TACMT's, by hub name or folder, since a checkpoint does not hold it.
    """
    folder, source = Path(run).expanduser().resolve(), str(checkpoint)
    content = load_torch_file(Path(checkpoint).expanduser())
    tensors = state_dict_in(content, source)
    with written_whole(folder, fresh=True) as draft:
        if is_s2anet(tensors):
            settings = str(_meta(content, "config", "cfg") or "")
            detector, variables = convert_s2anet(tensors, source, settings)
            names = _class_names(classes, content, detector.num_classes)
            Run(draft, DetectionConfig(model=detector.config), Manifest(class_names=names)).write()
        elif is_tacmt(tensors):
            grounder, variables = convert_tacmt(tensors, source)
            text = Text(pretrained_tokenizer(tokenizer), grounder.bert_shape)
            if text.tokenizer.get_vocab_size() != text.bert.vocab_size:
                raise UserError(
                    f"{source} has a vocabulary of {text.bert.vocab_size}, which is not that of "
                    f"{tokenizer}. Name its tokenizer with --tokenizer."
                )
            converted = Run(draft, GroundingConfig(model=grounder.config), Manifest())
            converted.write()
            text.write(converted.text_folder)
        elif is_rtdetr(tensors):
            raise UserError(
                f"{source} is an RT-DETR, which can start TACMT's training but is no run by "
                f"itself. Use: rs-jax train --config tacmt_r50_sarvg --set model.rtdetr={source}"
            )
        else:
            raise UserError(
                f"{source} is neither an S2ANet (MMRotate's or csuhan's) nor the authors' TACMT. "
                f"Its weights start with {', '.join(list(tensors)[:3])}."
            )
        with closing(Checkpoints(draft / "checkpoints")) as checkpoints:
            checkpoints.save(0, {"variables": variables})
    log.info(f"The run is in {run}.")
    return folder


def _meta(content: Any, *names: str) -> Any:
    """The first of these entries that an OpenMMLab checkpoint has in its `meta`, or None."""
    meta = content.get("meta")
    if not isinstance(meta, Mapping):
        return None
    if isinstance(meta.get("dataset_meta"), Mapping):  # where MMRotate 1.x keeps the classes
        meta = {**meta, **meta["dataset_meta"]}
    return next((meta[name] for name in names if name in meta), None)


def _class_names(given: tuple[str, ...], content: Mapping[str, Any], count: int) -> tuple[str, ...]:
    names = given or _meta(content, "CLASSES", "classes")
    if not names and count == len(DOTA_CLASSES):
        names = DOTA_CLASSES
    if not names:
        log.warning("The checkpoint names no classes, so they are numbered. --class names them.")
        return tuple(f"class-{label}" for label in range(count))
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(set(names)) != count or len(names) != count:
        raise UserError(
            f"The weights are for {count} classes, but the names are: {', '.join(names)}. "
            "Give each class's name, in order, with --class."
        )
    return names
