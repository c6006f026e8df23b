"""Options in, Rich out: the only place that prints or exits."""
