"""Carrying out a run that has been created: one module for each kind of training."""
