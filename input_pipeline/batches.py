"""tf.data pipelines from a store to batches of NumPy arrays with static shapes."""

from collections.abc import Iterable, Iterator
from itertools import batched, chain, count, islice, repeat
from typing import Any

import numpy as np

from input_pipeline.store import Store
from input_pipeline.tensorflow_setup import tf

type Batch = dict[str, np.ndarray]


def example_order(
    examples: int, seed: int, position: int = 0, weights: np.ndarray | None = None
) -> Iterator[int]:
    """Endless shuffled epochs. They hang on the seed alone, so any position can be taken up.

    With `weights`, an epoch is as long, and holds each example in proportion to its weight.
    """

    def epoch(number: int) -> np.ndarray:
        rng = np.random.default_rng([seed, number])
        order = rng.permutation(examples)
        if weights is None:
            return order
        # Evenly spaced marks, so that no example is drawn much more or less than is its due.
        marks = (order + rng.random()) / examples * weights.sum()
        return np.searchsorted(np.cumsum(weights)[:-1], marks)

    first_epoch, offset = divmod(position, examples)
    epochs = map(epoch, count(first_epoch))
    return map(int, islice(chain.from_iterable(epochs), offset, None))


def training_batches(
    store: Store, batch_size: int, seed: int, step: int, *, rows: slice = slice(None)
) -> Iterator[Batch]:
    """The endless batches from `step` on. Only these `rows` of each are read."""
    order = example_order(store.count, seed, step * batch_size, store.weights)
    return _batches(store, order, batch_size, rows)


def evaluation_batches(
    store: Store, batch_size: int, *, rows: slice = slice(None)
) -> Iterator[Batch]:
    """Every example once. The last batch is filled with copies, which are not `present`."""
    order = chain(range(store.count), repeat(0, -store.count % batch_size))
    for index, batch in enumerate(_batches(store, order, batch_size, rows)):
        yield batch | {"present": index * batch_size + np.arange(batch_size)[rows] < store.count}


def _batches(store: Store, order: Iterable[int], batch_size: int, rows: slice) -> Iterator[Batch]:
    own = (index for batch in batched(order, batch_size) for index in batch[rows])
    records, features = store.records(), store.info.features
    padded: dict[str, Any] = {name: list(shape) for name, shape in features.shape.items()}
    for name, shape in padded.items():
        if name != "image" and shape[0] is None:
            shape[0] = store.slots
    dataset = tf.data.Dataset.from_generator(
        lambda: (records[index] for index in own), output_signature=tf.TensorSpec((), tf.string)
    )
    dataset = dataset.map(features.deserialize_example, num_parallel_calls=tf.data.AUTOTUNE)
    return (
        dataset.padded_batch(len(range(batch_size)[rows]), padded).prefetch(2).as_numpy_iterator()
    )
