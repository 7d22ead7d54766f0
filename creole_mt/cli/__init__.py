"""The command line: parsing and wiring. Commands import what they need when they run."""

import time

# --max-minutes counts from here, before the slow imports.
BEGAN = time.monotonic()
