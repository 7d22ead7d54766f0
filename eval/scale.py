"""Starts benchmarks/scale.py."""

import os
import sys

os.execv(sys.executable, [sys.executable, f"{sys.path[0]}/../benchmarks/scale.py", *sys.argv[1:]])
