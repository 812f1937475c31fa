"""Runs a program in its own interpreter, on the simulated GPU or on XLA, and judges the run."""
