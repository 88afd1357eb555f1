"""Pretrained weights, by hub name or from a local folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from rs_core.errors import UserError


@contextmanager
def fetching(what: str) -> Iterator[None]:
    """Around a call to the hub: its failures become one message."""
    from huggingface_hub import constants
    from huggingface_hub.utils import httpx

    # A huge $HF_HUB_ETAG_TIMEOUT, meant as "for ever", overflows in the hub's HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)
    try:
        yield
    except (OSError, ValueError, httpx.HTTPError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Could not get {what}. Check the name and the network, or give a local folder. "
            f"({reason})"
        ) from error


def model_file(model: str, filename: str) -> Path:
    """One file of a model folder, or of a hub model, which is downloaded once and cached."""
    if (folder := Path(model).expanduser()).is_dir():
        if not (path := folder / filename).is_file():
            raise UserError(f"The model folder {model} has no {filename}.")
        return path

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    with fetching(f"{filename} of the pretrained model '{model}'"):
        cached = try_to_load_from_cache(model, filename)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, filename))


def load_tensors(model: str) -> dict[str, np.ndarray]:
    """The state dict in a model's `model.safetensors`."""
    path = model_file(model, "model.safetensors")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Fetch it again.") from error
