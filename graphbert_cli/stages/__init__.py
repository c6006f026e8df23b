"""The Python API: one module a command, and the only place that wires the rooms together."""
