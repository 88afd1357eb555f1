"""Timings beside the peers: `python -m benchmarks --help`. The method is in docs/speed.md."""
