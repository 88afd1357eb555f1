import shutil

import pytest

from input_pipeline.readers import read_dataset
from input_pipeline.splits import repeated_images


def counts(dataset):
    records = {record for records in dataset.splits.values() for record in records}
    return len(records), sum(len(record.classes) + len(record.skipped) for record in records)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("dota_scenes", (15, 2749)), ("dota8", (8, 133)), ("dota_eval_example", (4, 429)),
     ("format_samples", (4, 7))],
)  # fmt: skip
def test_detection_sets(shared, name, expected):
    dataset = read_dataset(shared / "data" / name)
    assert counts(dataset) == expected
    assert not any(problem.fatal for problem in dataset.problems)


def test_ssdd_and_its_ten_copied_test_images(shared):
    dataset = read_dataset(shared / "data/ssdd")
    assert counts(dataset) == (1160, 2587)
    assert list(map(len, dataset.splits.values())) == [928, 232, 46, 186]
    copies = sorted(int(problem.file[-10:-4]) for problem in repeated_images(dataset))
    assert copies == [1, 11, 229, 389, 501, 631, 639, 641, 739, 1121]


def test_phrase_sets(shared):
    splits = read_dataset(shared / "data/ssdd_phrases").splits
    assert (len(splits["train"]), len(splits["test"])) == (1993, 348)
    for name, split, rows in (("unc", "testA", 5657), ("flickr", "val", 14433)):
        dataset = read_dataset(shared / "data/transvg_splits" / name)
        assert len(dataset.without_image[split]) == rows


@pytest.mark.slow
def test_all_of_dior(shared, tmp_path):
    shutil.unpack_archive(
        shared / "data/dior_r_labels/oriented_xml.tar.xz", tmp_path, filter="data"
    )
    dataset = read_dataset(tmp_path)
    assert (*counts(dataset), len(dataset.class_names)) == (23463, 192518, 20)
