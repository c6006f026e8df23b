"""What lives on disk: the cache, remembered datasets and runs."""
