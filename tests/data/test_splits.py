import shutil
from dataclasses import replace

import pytest

from input_pipeline.readers import read_detection
from input_pipeline.records import Dataset, Phrase
from input_pipeline.splits import repeated_images, with_validation
from tests.data.labelled_folders import SHIP, names, write


def folder_of(root, contents):
    for path, content in contents.items():
        write(root / f"{path}.png", content)
        write(root / f"{path}.txt", SHIP)
    return read_detection(root)


def test_the_cut_is_fixed_wherever_the_folder_is(tmp_path):
    contents = {f"train/{i}": f"image {i}" for i in range(40)} | {"test/t": "other"}
    cut = names(with_validation(folder_of(tmp_path / "here", contents)))
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert names(with_validation(read_detection(tmp_path / "there"))) == cut
    assert (len(cut["train"]), len(cut["val"]), cut["test"]) == (36, 4, ["t"])
    assert sorted(map(int, cut["train"] + cut["val"])) == list(range(40))


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.99])
def test_copies_and_tiles_of_a_scene_stay_together(tmp_path, share):
    contents = {f"P{s}__1024__{x}___0": f"{s} {x}" for s in range(6) for x in (0, 824)}
    contents |= {f"P{s}copy": f"{s} 824" for s in range(6)} | {f"P{s}": f"{s}" for s in range(6)}
    cut = names(with_validation(folder_of(tmp_path, contents), share))
    train, val = ({name[:2] for name in cut[split]} for split in ("train", "val"))
    assert train and val and not train & val


def test_what_cannot_or_need_not_be_cut_is_unchanged(tmp_path):
    for name, contents, share in [
        ("one", {"a": "1"}, 0.1),
        ("copies", {"a": "1", "b": "1"}, 0.1),
        ("no share", {"a": "1", "b": "2"}, 0),
        ("has one", {"train/a": "1", "train/b": "2", "valid/c": "3"}, 0.5),
    ]:
        dataset = folder_of(tmp_path / name, contents)
        assert with_validation(dataset, share) is dataset


def test_phrases_are_cut_by_image(tmp_path):
    images = [write(tmp_path / f"{i}.png", str(i)) for i in range(10)]
    phrases = [Phrase(path, text, (0, 0, 1, 1)) for path in images for text in "abc"]
    cut = with_validation(Dataset(tmp_path, "phrases", {"train": phrases}, []), 0.2).splits
    assert (len(cut["train"]), len(cut["val"])) == (24, 6)
    assert not {p.image for p in cut["train"]} & {p.image for p in cut["val"]}


def test_held_out_images_leave_every_training_list(tmp_path):
    dataset = folder_of(tmp_path, {str(i): str(i) for i in range(10)})
    train = dataset.splits["train"]
    cut = with_validation(replace(dataset, splits={"train": train, "train_inshore": train})).splits
    assert cut["train_inshore"] == cut["train"] != train


def test_an_image_in_two_splits_is_reported(tmp_path):
    start = "x" * 70_000
    contents = {"train/a": f"{start}1", "val/b": f"{start}1", "val/c": f"{start}2", "train/d": "3"}
    [problem] = repeated_images(folder_of(tmp_path, contents | {"train/e": "3"}))
    assert problem.file.endswith("b.png") and "train, as a.png" in problem.message
