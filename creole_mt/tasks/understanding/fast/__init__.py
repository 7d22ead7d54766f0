"""The default methods, which take seconds or minutes on a CPU."""
