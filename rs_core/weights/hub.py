"""Pretrained weights, by hub name or from a local folder."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from rs_core.errors import UserError


def bound_hub_timeout() -> None:
    """A huge $HF_HUB_ETAG_TIMEOUT, meant as "for ever", overflows in the hub's HTTP client."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


def model_file(model: str, filename: str) -> Path:
    """One file of a model folder, or of a hub model, which is downloaded once and cached."""
    if Path(model).is_dir():
        if not (path := Path(model) / filename).is_file():
            raise UserError(f"The model folder {model} has no {filename}.")
        return path

    from huggingface_hub import hf_hub_download

    bound_hub_timeout()
    try:
        return Path(hf_hub_download(model, filename))
    except (OSError, ValueError) as error:
        raise UserError(
            f"Could not get {filename} of the pretrained model '{model}'. Check the name and the "
            f"network, or give a local folder. ({str(error).strip().splitlines()[0]})"
        ) from error


def load_tensors(model: str) -> dict[str, np.ndarray]:
    """The state dict in a model's `model.safetensors`."""
    path = model_file(model, "model.safetensors")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Fetch it again.") from error
