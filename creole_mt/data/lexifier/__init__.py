"""Synthetic parallel text, made by respelling a Creole's lexifier. `synthesis` is the entry point."""
