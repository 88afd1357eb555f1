"""Reading what `torch.save` wrote, without PyTorch and without running anything from the file.

A pickle may name any function and have it called. Here a name only ever selects one of the
stand-ins in this module, and any other name stops the load.
"""

import argparse
import math
import pickle
import zipfile
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

import ml_dtypes
import numpy as np

from rs_core.errors import UserError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_MAX_INFLATION = 100  # PyTorch does not compress, but a file may have been zipped again
_MAX_REPEATED_ELEMENTS = 2**24  # in a tensor that is larger than its storage, as `expand` makes
_ELEMENT_TYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}


def load_torch_file(path: str | Path) -> Any:
    """Loads a checkpoint or a split file, in PyTorch's zip or legacy form.

    Tensors become NumPy arrays (bfloat16 through ml_dtypes), which share memory where the tensors
    did. Devices and dtypes become strings, and paths become pure paths.

    Raises:
        UserError: The file is missing or damaged, or holds anything but plain data.
    """
    try:
        with Path(path).open("rb") as file:
            size, start = Path(path).stat().st_size, file.read(2)
            file.seek(0)
            return _load_zip(file, size) if start == b"PK" else _load_legacy(file, size)
    except _Refused as error:
        raise UserError(
            f"{path} was not loaded: it names {error}, and only tensors and plain data are read. "
            "If you trust it, save its weights or rows alone with PyTorch."
        ) from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}") from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise UserError(
            f"{path} is damaged, or is not a PyTorch file ({error!s:.200}). "
            "Download or copy it again."
        ) from None


def _load_zip(file: IO[bytes], size: int) -> Any:
    with zipfile.ZipFile(file) as archive:
        names, inflated = archive.namelist(), sum(item.file_size for item in archive.infolist())
        main = next((name for name in names if name.endswith("/data.pkl")), None)
        if main is None:
            raise ValueError("the archive has no data.pkl")
        if inflated > _MAX_INFLATION * size:
            raise ValueError(f"it inflates more than {_MAX_INFLATION}-fold")
        folder = main.removesuffix("data.pkl")
        if f"{folder}byteorder" in names and archive.read(f"{folder}byteorder") != b"little":
            raise ValueError("it was written on a big-endian machine")
        with archive.open(main) as stream:
            unpickler = _Unpickler(stream, inflated)
            content = unpickler.load()
        for key, storage in unpickler.storages.items():
            with archive.open(f"{folder}data/{key}") as stream:
                _fill(storage, stream)
    return content


def _load_legacy(file: IO[bytes], size: int) -> Any:
    """Five pickles, then each storage after its length."""
    if file.read(1) != pickle.PROTO:
        raise ValueError("it starts like neither a zip nor a pickle")
    file.seek(0)
    if _Unpickler(file, 0).load() != _LEGACY_MAGIC:
        raise ValueError("it is a plain pickle")
    _version, _system = _Unpickler(file, 0).load(), _Unpickler(file, 0).load()
    unpickler = _Unpickler(file, size)
    content = unpickler.load()
    keys = _Unpickler(file, 0).load()
    if sorted(keys) != sorted(unpickler.storages):
        raise ValueError("its storages are not those that it lists")
    for key in keys:
        if int.from_bytes(file.read(8), "little") != unpickler.storages[key].size:
            raise ValueError("a storage is not of its stated size")
        _fill(unpickler.storages[key], file)
    return content


def _fill(storage: np.ndarray, stream: Any) -> None:
    if stream.readinto(storage.view(np.uint8)) != storage.nbytes:
        raise ValueError("it ends early")


class _Refused(Exception):
    """The pickle names something outside the allow-list."""


class _Unpickler(pickle.Unpickler):
    """Tensors are made as views of empty storages, which the caller fills afterwards."""

    def __init__(self, file: IO[bytes], storage_bytes: int) -> None:
        # Python 2 wrote text and array data alike as bytes.
        super().__init__(file, encoding="utf-8", errors="surrogateescape")
        self.storages: dict[str, np.ndarray] = {}
        self._bytes_left = storage_bytes

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda"):
            if name.endswith("Storage") and name.removesuffix("Storage") in _ELEMENT_TYPES:
                return _ELEMENT_TYPES[name.removesuffix("Storage")]
            if name in _ELEMENT_TYPES.values():
                return name
        full_name = f"{_MOVED_MODULES.get(module, module)}.{name}"
        if full_name in _BUILT_IN_TYPES:
            return _BUILT_IN_TYPES[full_name]
        # A pickle can set attributes on what it is given, so it gets throwaway copies.
        if full_name == "argparse.Namespace":
            return type("Namespace", (argparse.Namespace,), {})
        if full_name == "mmengine.logging.history_buffer.HistoryBuffer":
            return type("HistoryBuffer", (_History,), {})
        if full_name in _BUILDERS:
            return lambda *arguments: _BUILDERS[full_name](*arguments)
        raise _Refused(f"{full_name!r:.100}")

    def persistent_load(self, pid: Any) -> np.ndarray:
        _kind, element_type, key, _device, count, *view = pid
        if key not in self.storages:
            if element_type not in _ELEMENT_TYPES.values():
                raise ValueError("a storage is of an unknown type")
            dtype = np.dtype(ml_dtypes.bfloat16 if element_type == "bfloat16" else element_type)
            if not 0 <= count * dtype.itemsize <= self._bytes_left:
                raise ValueError("its tensors are larger than the file")
            self._bytes_left -= count * dtype.itemsize
            self.storages[key] = np.zeros(count, dtype)
        if view and view[0]:  # Before 0.4, a storage could be a slice of another.
            _, start, length = view[0]
            return self.storages[key][start : start + length]
        return self.storages[key][:]


def _tensor(
    storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any
) -> np.ndarray:
    if 0 in shape:
        return np.zeros(shape, storage.dtype)
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if min((offset, *shape, *strides)) < 0 or last >= storage.size:
        raise ValueError("a tensor reaches outside its storage")
    if math.prod(shape) > max(storage.size, _MAX_REPEATED_ELEMENTS):
        raise ValueError("a tensor is far larger than its storage")
    steps = [step * storage.itemsize for step in strides]
    return np.ndarray(
        shape, storage.dtype, storage.view(np.uint8), offset * storage.itemsize, steps
    )


class _Dtype:
    """Stands in for a NumPy dtype, whose own unpickling can be made to treat bytes as pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufcSU":
            raise _Refused(f"a NumPy array of {self.dtype!s:.40}")

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])

    def read(self, data: bytes | str) -> np.ndarray:
        raw = data.encode("utf-8", "surrogateescape") if isinstance(data, str) else data
        return np.frombuffer(raw, self.dtype)


class _Array(np.ndarray):
    """A NumPy array that is unpickled with the stand-in for its dtype."""

    def __setstate__(self, state: Any) -> None:
        _version, shape, dtype, is_fortran, data = state
        flat = _Dtype.read(dtype, data)
        super().__setstate__((1, shape, flat.dtype, is_fortran, flat.tobytes()))


def _scalar(dtype: _Dtype, data: bytes | str) -> Any:
    return _Dtype.read(dtype, data)[0] if data else dtype.dtype.type()


def _latin1_bytes(text: str, encoding: str) -> bytes:
    """How protocol 2 writes bytes."""
    if encoding != "latin1":
        raise _Refused(f"the codec {encoding!r:.40}")
    return text.encode("latin1")


class _History:
    """Stands in for a logged curve, of which every checkpoint of MMEngine's holds several."""


def _history_method(owner: Any, name: str) -> str:
    """A curve pickles its class's methods through `getattr`. Only their names are kept."""
    if not (isinstance(owner, type) and issubclass(owner, _History)):
        raise _Refused("'builtins.getattr'")
    return name


_MOVED_MODULES = {
    "__builtin__": "builtins",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "pathlib._local": "pathlib",
}
_BUILT_IN_TYPES: dict[str, Any] = {
    "builtins.dict": dict,
    "builtins.frozenset": frozenset,
    "builtins.list": list,
    "builtins.set": set,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": defaultdict,
    "numpy.ndarray": "ndarray",  # only ever an argument of _reconstruct
    "torch.Size": tuple,
    "torch.torch_version.TorchVersion": str,
}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _latin1_bytes,
    "builtins.bytes": lambda: b"",
    "builtins.getattr": _history_method,
    "collections.Counter": Counter,
    "numpy._core.multiarray._reconstruct": lambda *_: _Array(0, np.uint8),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy.dtype": _Dtype,
    "pathlib.PosixPath": PurePosixPath,
    "pathlib.PurePosixPath": PurePosixPath,
    "pathlib.PureWindowsPath": PureWindowsPath,
    "pathlib.WindowsPath": PureWindowsPath,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_parameter_with_state": lambda tensor, *_: tensor,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch.device": lambda *parts: ":".join(map(str, parts)),
}
