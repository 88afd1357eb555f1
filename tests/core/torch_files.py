"""Writes PyTorch's two file forms without PyTorch."""

import io
import pickle
import sys
import types
import zipfile
from unittest import mock

import numpy as np

_STORAGE_TYPES = {"float32": "Float", "float16": "Half", "bfloat16": "BFloat16", "int64": "Long"}


class Tensor:
    """A view of a flat array, with its offset and strides in elements."""

    def __init__(self, storage, offset=0, shape=None, strides=(1,)):
        self.storage = storage
        self.view = (offset, storage.shape if shape is None else shape, strides)


def _named(name):
    """A stand-in that pickles as `torch.<name>`."""
    module, _, last = f"torch.{name}".rpartition(".")
    found = type(last, (), {"__module__": module})
    return vars(sys.modules[module]).setdefault(last, found)


class _Pickler(pickle.Pickler):
    def __init__(self, file, extra):
        super().__init__(file, protocol=2)
        self.storages, self.extra = {}, extra

    def reducer_override(self, value):
        if not isinstance(value, Tensor):
            return NotImplemented
        storage = types.SimpleNamespace(array=value.storage)
        return _named("_utils._rebuild_tensor_v2"), (storage, *value.view, False, None)

    def persistent_id(self, value):
        if not isinstance(value, types.SimpleNamespace):
            return None
        self.storages[key := str(id(value.array))] = value.array
        kind = _named(f"{_STORAGE_TYPES[value.array.dtype.name]}Storage")
        return ("storage", kind, key, "cuda:0", value.array.size, *self.extra)


def _pickled(content, extra):
    pickler = _Pickler(file := io.BytesIO(), extra)
    modules = {name: types.ModuleType(name) for name in ("torch", "torch._utils")}
    with mock.patch.dict(sys.modules, modules):
        pickler.dump(content)
    return file.getvalue(), pickler.storages


def save_zip(content, path):
    data, storages = _pickled(content, ())
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", data)
        for key, array in storages.items():
            archive.writestr(f"archive/data/{key}", array.tobytes())
    return path


def save_legacy(content, path):
    data, storages = _pickled(content, (None,))
    parts = [pickle.dumps(header, 2) for header in (0x1950A86A20F9469CFC6C, 1001, {})]
    parts += [data, pickle.dumps(list(storages), 2)]
    parts += [array.size.to_bytes(8, "little") + array.tobytes() for array in storages.values()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(parts))
    return path


def write_checkpoint(path, content):
    """Saves nested dictionaries as torch does, with each array as a tensor."""

    def tensors(value):
        if isinstance(value, dict):
            return {key: tensors(item) for key, item in value.items()}
        if not isinstance(value, np.ndarray):
            return value
        value = np.array(value, order="C")
        strides = tuple(step // value.itemsize for step in value.strides)
        return Tensor(value.ravel(), 0, value.shape, strides)

    return save_zip(tensors(content), path)
