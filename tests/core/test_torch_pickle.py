import argparse
import os
import sys
import types
from collections import OrderedDict
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from rs_core.errors import UserError
from rs_core.weights.torch_pickle import load_torch_file
from tests.core.torch_files import Tensor, save_legacy, save_zip

both_forms = pytest.mark.parametrize("save", [save_zip, save_legacy])


@both_forms
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int64])
def test_views_of_one_storage(tmp_path, save, dtype):
    flat = np.arange(12).astype(dtype)
    views = [(0, (3, 4), (4, 1)), (1, (3, 3), (1, 4)), (5, (), ()), (0, (2, 2), (0, 1))]
    loaded = load_torch_file(save([Tensor(flat, *view) for view in views], tmp_path / "a.pth"))
    grid = flat.reshape(3, 4)
    for found, expected in zip(loaded, [grid, grid.T[1:], flat[5], grid[[0, 0], :2]], strict=True):
        assert (found.dtype, found.tolist()) == (dtype, expected.tolist())


@both_forms
def test_what_checkpoints_hold_beside_tensors(tmp_path, save):
    weights = OrderedDict(bias=Tensor(np.zeros(0, np.float32)))
    weights._metadata = {"": {"version": 1}}
    table = np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3))
    meta = {"CLASSES": ("港",), "best": np.float64(0.5), "seen": {1}, "raw": b"\xff", "none": b""}
    content = [weights, table, meta, argparse.Namespace(out=Path("runs/a"))]
    found = load_torch_file(save(content, tmp_path / "a.pth"))
    assert (found[0]["bias"].shape, found[0]._metadata) == ((0,), weights._metadata)
    assert found[1].tolist() == table.tolist()
    assert found[2:] == content[2:]


@both_forms
def test_other_names_are_refused_unrun(tmp_path, save):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, cause in ((Trap(), "mkdir"), (np.array([None]), "array of object")):
        with pytest.raises(UserError, match=cause):
            load_torch_file(save(content, tmp_path / "a.pth"))
    assert not (tmp_path / "ran").exists()


class HistoryBuffer:
    """Pickles as MMEngine's does: its curve, and methods of its class."""

    __module__ = "mmengine.logging.history_buffer"

    def mean(self):
        return self.curve.mean()

    mean.__module__ = __module__


def test_mmengines_logs_are_read_past_and_open_no_way_to_getattr(tmp_path, monkeypatch):
    for name in ("mmengine", "mmengine.logging", HistoryBuffer.__module__):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    sys.modules[HistoryBuffer.__module__].HistoryBuffer = HistoryBuffer
    history = HistoryBuffer()
    history.curve, history.methods = np.arange(3.0), [HistoryBuffer.mean]
    found = load_torch_file(save_zip({"loss": history}, tmp_path / "a.pth"))["loss"]
    assert (found.curve.tolist(), found.methods) == ([0, 1, 2], ["mean"])

    class Trap:
        def __reduce__(self):
            return getattr, ([], "__class__")

    with pytest.raises(UserError, match="getattr"):
        load_torch_file(save_zip(Trap(), tmp_path / "a.pth"))


@both_forms
@pytest.mark.parametrize(
    "view",
    [(0, (5,), (1,)), (3, (2,), (1,)), (-1, (1,), (1,)), (3, (2,), (-1,)), (0, (2**40,), (0,))],
)
def test_a_view_must_fit_its_storage(tmp_path, save, view):
    with pytest.raises(UserError, match="its storage"):
        load_torch_file(save(Tensor(np.zeros(4, np.float32), *view), tmp_path / "a.pth"))


@both_forms
def test_a_file_cut_short_anywhere_is_explained(tmp_path, save):
    path = save({"w": Tensor(np.ones(50, np.float32))}, tmp_path / "a.pth")
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match="damaged"):
            load_torch_file(path)
    with pytest.raises(UserError, match="cannot be read"):
        load_torch_file(tmp_path / "missing.pth")


@pytest.mark.torch
@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoint_that_pytorch_wrote(tmp_path, zipped):
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4))
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [8, 11])
    model(torch.randn(2, 3, 8, 8)).square().sum().backward()
    optimiser.step()
    grid = torch.randn(4, 6)
    tensors = [grid.T, grid[1:, ::2], grid.half(), grid.bfloat16(), grid > 0, model[0].weight]
    tensors += [torch.arange(5).expand(3, 5), torch.zeros(0, 4), *model.state_dict().values()]
    content = {
        "model": model.state_dict(),
        "tensors": tensors,
        "optimizer": optimiser.state_dict(),
        "lr_scheduler": schedule.state_dict(),
        "args": argparse.Namespace(device=torch.device("cuda", 1), out=Path("a"), size=grid.shape),
        "meta": {"mAP": np.float32(0.75), "torch": torch.__version__, "dtype": torch.float16},
    }
    torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)

    found = load_torch_file(tmp_path / "a.pth")
    for array, tensor in zip(found["tensors"], tensors, strict=True):
        assert (f"torch.{array.dtype}", array.tolist()) == (str(tensor.dtype), tensor.tolist())
    assert list(found["model"]) == list(model.state_dict())
    assert found["optimizer"]["state"][0]["exp_avg"].shape == (4, 3, 3, 3)
    assert found["lr_scheduler"]["milestones"] == {8: 1, 11: 1}
    assert vars(found["args"]) == {"device": "cuda:1", "out": Path("a"), "size": (4, 6)}
    assert found["meta"] == {"mAP": 0.75, "torch": str(torch.__version__), "dtype": "float16"}

    torch.save(model, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match="Sequential"):
        load_torch_file(tmp_path / "a.pth")
