"""Finds, decodes and indexes files."""
