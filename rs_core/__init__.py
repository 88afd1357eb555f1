"""What both models use: array operations, layers, the trainer and weight loading."""
