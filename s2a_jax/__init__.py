"""HQ-S2ANet."""
