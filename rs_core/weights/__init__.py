"""Reading PyTorch weights without PyTorch."""
