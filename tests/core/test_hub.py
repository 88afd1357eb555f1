import huggingface_hub
import pytest
from huggingface_hub.utils import httpx

from rs_core.errors import UserError
from rs_core.weights.hub import model_file


@pytest.fixture
def offline(monkeypatch, tmp_path):
    def refuse(*_):
        raise httpx.ProxyError("403 Forbidden")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))


def test_a_failed_connection_is_one_message(offline):
    with pytest.raises(UserError, match=r"Check the name and the network.*403"):
        model_file("a/b", "config.json")


def test_a_cached_file_needs_no_network(offline, tmp_path):
    for name, text in (("refs/main", "abc"), ("snapshots/abc/config.json", "{}")):
        (path := tmp_path / "models--a--b" / name).parent.mkdir(parents=True)
        path.write_text(text)
    assert model_file("a/b", "config.json").read_text() == "{}"


def test_a_folder_may_be_named_from_home(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "config.json").touch()
    assert model_file("~", "config.json") == tmp_path / "config.json"
