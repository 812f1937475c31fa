"""What a training program does, read from the trace: its loops, steps, syncs and reads."""
