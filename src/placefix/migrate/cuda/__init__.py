"""The steps that take a script written for the CPU to a GPU."""
