"""The steps of the port to `torch.accelerator` that no other target shares."""
