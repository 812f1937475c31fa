"""The steps that port a script with one process for each GPU to one replica for each XLA device."""
