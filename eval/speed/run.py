"""Starts benchmarks/speed/run.py."""

import os
import sys

os.execv(sys.executable, [sys.executable, f"{sys.path[0]}/../../benchmarks/speed/run.py", *sys.argv[1:]])
