"""Turns changes into minimal text edits. The only importer of libcst."""
