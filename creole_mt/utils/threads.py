"""How CPU threads share a machine with other programs. Nothing here imports torch."""

import os

# GNU OpenMP's threads spin 300,000 times, several milliseconds, before they sleep. Where another program has
# a core, that starves the very thread that they wait for. This many span the gap between operations.
_SPINS = "3000"


def limit_spinning() -> None:
    """OpenMP reads this when torch is imported, and never again. A policy of the user's own stands."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)
