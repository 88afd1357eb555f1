import pytest

from rs_core.errors import UserError
from rs_jax.cli.options import with_set_repeated
from rs_jax.config import shipped_configs
from rs_jax.schema import load_config


def test_all_are_listed(cli):
    names = [line.split()[0] for line in cli("configs").out.splitlines()]
    assert len(names) == 10
    assert {"demo_detection", "tacmt_r101_sarvg", "hq_s2anet_r18_cpu"} < set(names)


@pytest.mark.parametrize("name", shipped_configs())
def test_a_printed_config_reads_back_the_same(cli, tmp_path, name):
    (tmp_path / "mine.yaml").write_text(cli("configs", name).out)
    assert load_config(tmp_path / "mine.yaml") == load_config(name)


def test_a_file_is_laid_over_its_base_and_under_the_overrides(tmp_path):
    text = "\ufeffbase: hq_s2anet_r50_dota\r\ntrain: {rate: 1e-3, seed: 4}\r\n"
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    overrides = ["train.seed=5", "data.root=007", "model.sea=false", "data.classes=[ship,10]"]
    config = load_config(tmp_path / "mine.yaml", [*overrides, "model.max_detections=null"])
    assert (config.train.rate, config.train.seed, config.train.epochs) == (0.001, 5, 20)
    assert (config.data.root, config.data.classes) == ("007", ("ship", "10"))
    assert (config.model.sea, config.model.hqfpn, config.model.max_detections) == (
        False,
        True,
        None,
    )


def test_epochs_replace_an_inherited_number_of_steps():
    assert load_config("demo_detection", ["train.epochs=3"]).train.total_steps(80) == 30


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stepz=3", "Unknown setting train.stepz. Did you mean train.steps?"),
        ("steps=3", "Did you mean train.steps?"),
        ("train.steps=many", "train.steps is 'many'"),
        ("train.steps=0", "steps must be above 0"),
        ("data.validation_share=1", "below 1"),
        ("data.tile_size=100", "multiple of 32"),
        ("model.backbone.depth=19", "18"),
        ("train.steps", "key=value"),
    ],
)
def test_a_wrong_setting_is_explained(override, message):
    with pytest.raises(UserError) as error:
        load_config("demo_detection", [override])
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: mine.yaml", "its own"),
        ("train: [", "not valid YAML"),
        ("", "no settings"),
        ("train: {}", "task: detection"),
        ("task: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "mine.yaml")


def test_more_settings_can_follow_one_set(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "day=1.tif").touch()
    typed = "--text a=b c=d --set=a.b=1 c=2 d=[3] day=1.tif e=5"
    read = "--text a=b c=d --set=a.b=1 --set c=2 --set d=[3] day=1.tif e=5"
    assert with_set_repeated(typed.split()) == read.split()
