"""From users' files to batches: label readers, rasters, tiles, augmentation."""
