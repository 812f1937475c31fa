"""Where devices meet: which meetings are mistakes, where each began, and how to name a device."""
