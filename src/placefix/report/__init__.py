"""Turns findings and changes into text, diffs, JSON and SARIF. It prints nothing itself."""
