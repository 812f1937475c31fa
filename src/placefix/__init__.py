"""Find and repair device placement bugs in PyTorch code."""
