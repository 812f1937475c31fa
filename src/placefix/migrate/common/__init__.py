"""The steps of a port that every target shares, and the tools to write one."""
