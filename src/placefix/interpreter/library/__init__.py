"""What calls into PyTorch and other libraries do to values."""
