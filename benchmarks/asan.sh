#!/usr/bin/env bash
# Runs the tests of the CPU kernels under AddressSanitizer. Needs Linux, GCC and the test dependencies.
# It builds in a temporary copy, so the installed kernels stay as they are. Arguments go to pytest.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r "$root"/{creole_mt,tests,setup.py,pyproject.toml,README.md,LICENSE} "$copy"
cd "$copy"
rm -f creole_mt/backends/cpu/*.so

sanitize="-fsanitize=address -fno-omit-frame-pointer"
CC=gcc CFLAGS=$sanitize LDFLAGS=$sanitize python setup.py -q build_ext --inplace
for library in creole_mt/backends/cpu/*.so; do
    grep -q __asan_report "$library" || { echo "$library was not built with AddressSanitizer." >&2; exit 1; }
done

# Python is not built with the sanitizer, so its runtime must be loaded first, with the C++ library whose
# exceptions it intercepts. Python frees little at exit, which would count as leaks.
# Without -s, pytest would swallow the report.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)" \
    ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=$copy python -m pytest -q -s \
    tests/backends tests/model/test_attention.py tests/search/test_constraints.py -k "not folder" "$@"
