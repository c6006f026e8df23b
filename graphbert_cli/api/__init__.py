"""The Python API: one thin file a command, with its frozen result."""
