"""Reads a pasted traceback, and asks the analysis what lies behind it. It runs no code."""
