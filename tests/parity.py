"""The peers' recorded numbers, and the rule that their large weights are drawn by."""

import json
import zlib

import numpy as np


def draw(key, shape, center, spread):
    noise = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
    return (center + spread * noise).astype(np.float32)


def drawn_weights(path):
    return {key: draw(key, **rule) for key, rule in json.loads(path.read_text()).items()}


def vectors(shared, name):
    return dict(np.load(shared / "parity" / f"{name}.npz"))


def under(prefix, arrays):
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def nhwc(maps):
    return maps.transpose(0, 2, 3, 1)


def cells(maps):
    """NCHW levels as [B, A, C]."""
    return np.concatenate([nhwc(x).reshape(len(x), -1, x.shape[1]) for x in maps], axis=1)


def assert_close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance)
