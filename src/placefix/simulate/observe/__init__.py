"""Watches a program train, on the simulated GPU or on XLA, without changing what it computes."""
