#!/usr/bin/env bash
# Every GPU check and target in under ten minutes, after the install. Arguments go to gpu.py.
set -euo pipefail
CREOLE_MT_EXTRA=test
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
exec python "$CREOLE_MT_ROOT/benchmarks/gpu.py" "$@"
