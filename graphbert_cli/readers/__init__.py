"""Files and Python objects in, a `Graph` out."""
