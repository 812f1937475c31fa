"""One step for each library that trains for a program, or has CUDA code of its own."""
