"""The steps that spread a single-process script over every XLA device, with the same numbers."""
