"""TensorFlow and TFDS, imported quietly, off the accelerators and off the network.

Only the stores and their batches import this module, and only training imports those.
"""

import os

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"  # JAX has set it already, and lets warnings through
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # it would only print a notice
os.environ.setdefault("NO_GCE_CHECK", "true")

import tensorflow as tf
import tensorflow_datasets as tfds

tf.config.set_visible_devices([], "GPU")
tfds.core.utils.gcs_utils._is_gcs_disabled = True  # else a builder looks itself up in a bucket
tfds.disable_progress_bar()

__all__ = ["tf", "tfds"]
