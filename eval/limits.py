"""Starts benchmarks/limits.py."""

import os
import sys

os.execv(sys.executable, [sys.executable, f"{sys.path[0]}/../benchmarks/limits.py", *sys.argv[1:]])
