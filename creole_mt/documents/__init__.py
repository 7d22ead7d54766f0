"""Document filters: each format is read as segments, and written back with their translations."""
