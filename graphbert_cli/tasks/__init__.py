"""A head, a loss and metrics for each objective or task."""
