"""How Python moves values around: statements, expressions, calls and classes."""
