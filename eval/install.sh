#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash eval/install.sh [wheel] [sdist] [git]

Installs the last commit in each of these ways, or all three, into a new environment outside the checkout.
There it prepares two files, trains, decodes and scores.
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
[ $# -gt 0 ] || set -- wheel sdist git
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH CREOLE_MT_MIRROR

git clone --quiet "$root" clone
"${PYTHON:-python3}" -m venv tools
tools/bin/pip install --quiet build
tools/bin/python -m build --outdir dist clone >build.log 2>&1 || { tail -n 20 build.log >&2 && exit 1; }
tools/bin/python clone/recipes/demo/make_sample.py sample
rm -rf clone

for way; do
    case $way in
    wheel) source=$(echo dist/*.whl) ;;
    sdist) source=$(echo dist/*.tar.gz) ;;
    git) source=git+file://$root ;;
    *) usage >&2 && exit 2 ;;
    esac
    "${PYTHON:-python3}" -m venv "$way"
    "$way/bin/pip" install --quiet --no-compile --constraint "$root/constraints.txt" "$source"
    (
        export PATH=$work/$way/bin:$PATH
        creole-mt --version
        creole-mt download | grep -c Bible
        python -c '
from importlib.resources import files
from creole_mt.backends.cpu.builds import available_kernels
for name in ("py.typed", "evaluation/templates/report.html"):
    files("creole_mt").joinpath(name).read_bytes()
print("kernels:", *available_kernels())'
        creole-mt prepare --pair hat-eng --src-file sample/train.hat --tgt-file sample/train.eng --out "$way-data"
        creole-mt train --data "$way-data" --out "$way-run" --max-steps 30 --width 64 --warmup-steps 5 --dev-lines 8
        creole-mt decode --model "$way-run" --input "$way-data/test.hat-eng.hat" --output "$way.txt"
        creole-mt score --hyp "$way.txt" --ref "$way-data/test.hat-eng.eng"
    )
    rm -rf "$way"
    echo "From the $way: passed."
done
