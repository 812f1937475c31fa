"""Keeps a run from writing to the user's project. This package needs no torch."""
