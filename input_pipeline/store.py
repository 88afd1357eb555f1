"""The prepared store: examples ready for the network, built once by TFDS and then cached."""

import contextlib
import io
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock
from PIL import Image

from input_pipeline.fingerprint import fingerprint
from input_pipeline.tensorflow_setup import tfds
from rs_core.files import cache_folder

type Example = dict[str, Any]


class Store(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A TFDS builder of one split, kept under a fingerprint of all that it is made from.

    An example has an `image`, and any number of items (objects or phrases): every feature whose
    first dimension is None has one row for each.
    """

    VERSION = tfds.core.Version("1.0.0")
    weighted = False

    def __init__(self, images: Sequence[Path], made_from: object) -> None:
        files = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in images]
        self._folder = cache_folder("data") / fingerprint([files, made_from])
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock():
            super().__init__(data_dir=self._folder, file_format="array_record")

    def features(self) -> dict[str, Any]:
        """The TFDS features besides `image`."""
        raise NotImplementedError

    def examples(self) -> Iterator[Example]:
        """Each with a uint8 `image`, and an item's `valid` all true."""
        raise NotImplementedError

    def weight(self, example: Example) -> float:
        """In a `weighted` store: how often it is drawn, beside the others."""
        raise NotImplementedError

    def prepared(self) -> Self:
        """Builds the store if need be. TFDS gives it its final name only once it is whole."""
        with self._lock(), contextlib.redirect_stdout(io.StringIO()):
            for leftover in self._folder.glob("*/incomplete*"):
                shutil.rmtree(leftover)
            offline = tfds.download.DownloadConfig(try_download_gcs=False)
            self.download_and_prepare(download_config=offline)
            # If another process built it after this one was made, TFDS has not read its counts.
            self.info.read_from_directory(self.data_dir)
        return self

    @property
    def count(self) -> int:
        return self.info.splits["all_examples"].num_examples

    @property
    def slots(self) -> int:
        """The most items in any example, so that padding to it drops none."""
        return self.info.metadata["slots"]

    @property
    def weights(self) -> np.ndarray | None:
        """One for each of `records`, if the store is `weighted`."""
        return np.array(self.info.metadata["weights"]) if self.weighted else None

    def records(self) -> Sequence[bytes]:
        """The serialised examples, in a fixed order, for random access."""
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        return self.as_data_source("all_examples", deserialize_method=raw)

    def _lock(self) -> FileLock:
        return FileLock(self._folder / "lock")

    def _info(self) -> Any:
        image = tfds.features.Image(shape=(None, None, 3), encoding_format="png")
        valid = tfds.features.Tensor(shape=(None,), dtype=np.bool_)
        features = tfds.features.FeaturesDict({"image": image, "valid": valid, **self.features()})
        return tfds.core.DatasetInfo(
            builder=self,
            features=features,
            metadata=tfds.core.MetadataDict(slots=1, weights=[]),
            disable_shuffling=self.weighted,  # so that the weights stay in step
        )

    def _split_generators(self, dl_manager: object) -> dict[str, Iterator[tuple[int, Example]]]:
        return {"all_examples": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, Example]]:
        for index, example in enumerate(self.examples()):
            self.info.metadata["slots"] = max(self.slots, len(example["valid"]))
            if self.weighted:
                self.info.metadata["weights"].append(self.weight(example))
            png = io.BytesIO()
            Image.fromarray(example["image"]).save(png, "png", compress_level=1)
            yield index, example | {"image": png.getvalue()}
