"""Ports a program to another target, in ordered steps."""
