"""Runs a program on the simulated GPU, in its own interpreter, and reads what was seen there."""
