#!/usr/bin/env bash
# Trains acf from scratch and from another model, side by side on one thread each, and scores both.
set -euo pipefail
[ $# -eq 2 ] || { echo "Usage: bash eval/transfer.sh PARENT MINUTES" >&2 && exit 2; }
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
[ -d data/bible-acf-eng ] || creole-mt prepare --pair acf-eng --dataset bible --out data/bible-acf-eng
vocab=$(bash "$CREOLE_MT_ROOT/spm/build.sh")
export OMP_NUM_THREADS=1
recipe=(bash "$CREOLE_MT_ROOT/recipes/creolem2m/train.sh" acf eng --max-minutes "$2" --dev-lines 300)
"${recipe[@]}" --vocab "$vocab" --out runs/transfer/scratch >/dev/null &
"${recipe[@]}" --init "$1" --out runs/transfer/from-parent >/dev/null
wait $!
head -n 3 runs/transfer/*/scores.txt
