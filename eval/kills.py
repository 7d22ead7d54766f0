"""Starts benchmarks/kills.py."""

import os
import sys

os.execv(sys.executable, [sys.executable, f"{sys.path[0]}/../benchmarks/kills.py", *sys.argv[1:]])
