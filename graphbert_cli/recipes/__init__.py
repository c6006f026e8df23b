"""Recipes: functions from a graph's profile to a whole set of settings."""
