"""Starts benchmarks/precision.py."""

import os
import sys

os.execv(sys.executable, [sys.executable, f"{sys.path[0]}/../benchmarks/precision.py", *sys.argv[1:]])
