#!/usr/bin/env bash
# Lint, types, import order and tests. Arguments go to pytest.
set -euo pipefail
CREOLE_MT_EXTRA=test
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
unset CREOLE_MT_EXTRA
# The tests change folder, so a relative mirror would be lost.
[ -z "${CREOLE_MT_MIRROR:-}" ] || CREOLE_MT_MIRROR=$(cd "$CREOLE_MT_MIRROR" && pwd)
cd "$CREOLE_MT_ROOT"

ruff check .
ruff format --check .
lint-imports --no-cache
# mypy uses one core, so it runs beside the tests.
exec 3< <(mypy 2>&1; echo "mypy's status: $?")
# The models in the tests are too small to use two cores each.
OMP_NUM_THREADS=1 python -m pytest --numprocesses 2 --dist worksteal "$@" || failed=1
types=$(cat <&3)
echo "$types"
[[ -z ${failed:-} && $types == *"status: 0" ]]
