"""Recipes: an experiment's settings are a TOML file, and its control flow is a procedure that it names."""
