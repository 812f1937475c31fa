"""The language server: the findings and fixes of the command line, for unsaved buffers."""
