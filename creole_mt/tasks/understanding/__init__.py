"""CreoleVal's understanding tasks. Each is a reader, a head and a metric: see `tasks.py`."""
