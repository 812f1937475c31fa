"""`verify --fix`: proposes edits from what a run saw, and keeps those that a new run confirms."""
