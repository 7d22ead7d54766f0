#!/usr/bin/env bash
# Runs the tests of the CPU kernels on the Arm build, under qemu on x86 Linux. Arguments go to pytest.
# On Debian it needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user, and the test dependencies.
set -euo pipefail
cd "$(dirname "$0")/.."
export NEON_SERVER QEMU_LD_PREFIX=${QEMU_LD_PREFIX:-/usr/aarch64-linux-gnu}
NEON_SERVER=$(mktemp)
trap 'rm -f "$NEON_SERVER"' EXIT
aarch64-linux-gnu-gcc -O3 -fopenmp -march=armv8.2-a+dotprod -rdynamic -DSOURCE_DIGEST=none \
    tests/backends/neon_server.c creole_mt/backends/cpu/csrc/*.c -lm -o "$NEON_SERVER"
python -m pytest -q -p emulated_neon -k neon tests/backends tests/model tests/search "$@"
