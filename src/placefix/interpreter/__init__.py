"""Follows devices through a program and emits facts. It knows no rule."""
