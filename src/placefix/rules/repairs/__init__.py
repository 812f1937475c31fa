"""The repairs that several placement rules share. They decide where an edit is safe."""
