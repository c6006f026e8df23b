"""Explanations of a whole model: what it relies on, and what its clusters are."""
