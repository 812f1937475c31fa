"""What PyTorch does with devices, as tables that are tested against PyTorch."""
