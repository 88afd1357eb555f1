"""Flax layers that compute what their PyTorch namesakes do."""
