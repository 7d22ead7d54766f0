"""Starts benchmarks/mbart_shape.py."""

import os
import sys

os.execv(sys.executable, [sys.executable, f"{sys.path[0]}/../benchmarks/mbart_shape.py", *sys.argv[1:]])
