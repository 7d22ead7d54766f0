"""Each command as a function with typed arguments and result. `creole_mt` exports the public ones."""
