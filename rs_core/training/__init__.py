"""One trainer for any task."""
