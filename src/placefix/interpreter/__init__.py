"""An abstract interpreter: it steps through a program with devices in place of numbers."""
