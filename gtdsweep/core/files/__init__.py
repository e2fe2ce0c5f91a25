"""Writing, locking and caching files safely."""
