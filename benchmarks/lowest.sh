#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash benchmarks/lowest.sh FOLDER [pytest options]

Runs the tests with the lowest version of every dependency that pyproject.toml allows, in an environment in FOLDER.
Set PYTHON to a Python 3.10 to test the lowest of those too. It fails if a bound is one that no install can reach.
On Linux the environment takes 6 GB, as torch comes with CUDA.
END
}
case " $* " in "  " | *" --help "* | *" -h "*) usage && exit 0 ;; esac
mkdir -p "$1"
venv=$(cd "$1" && pwd)
shift
[ -z "${CREOLE_MT_MIRROR:-}" ] || CREOLE_MT_MIRROR=$(cd "$CREOLE_MT_MIRROR" && pwd)
cd "$(dirname "${BASH_SOURCE[0]}")/.."

[ -x "$venv/bin/python" ] || "${PYTHON:-python3}" -m venv "$venv"
export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
[ -x "$venv/bin/uv" ] || python -m pip install --quiet uv

# The test tools have no bounds, so they are left out here, and then come at the newest that fit.
uv pip compile --quiet --resolution lowest-direct --no-annotate --no-header pyproject.toml \
    --extra bibles --extra ctranslate2 --extra datasets --extra opus >"$venv/lowest.txt"
uv pip install --quiet --constraint "$venv/lowest.txt" --editable ".[test]"
python - <<'END'
import sys
from importlib.metadata import requires, version

from packaging.requirements import Requirement
from packaging.version import Version

unreached = {
    f"{one.name}{bound}, but the lowest that installs is {version(one.name)}"
    for one in map(Requirement, requires("creole-mt"))
    if not one.marker or one.marker.evaluate({"extra": "test"})
    for bound in one.specifier
    if bound.operator == ">=" and Version(version(one.name)).release[:2] != (*Version(bound.version).release, 0)[:2]
}
sys.exit("\n".join(sorted(unreached)) or None)
END
OMP_NUM_THREADS=1 python -m pytest "$@"
