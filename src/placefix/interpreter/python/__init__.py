"""Steps through Python's syntax: statements, expressions, branches, calls and definitions."""
