"""Runs the rules, merges and verifies their fixes, and writes the result."""
