#!/usr/bin/env bash
# Real weights: checks facebook/bart-large-cnn against transformers, then fine-tunes it for a few steps.
set -euo pipefail
[ $# -eq 2 ] || { echo "Usage: bash eval/bart.sh HAT_ENG_CORPUS WORK" >&2 && exit 2; }
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
model=facebook/bart-large-cnn
python "$CREOLE_MT_ROOT/eval/check_model.py" $model --input "$1/dev.hat-eng.eng" --lines 20 --max-length 30
train=(creole-mt train --data "$1" --pair hat-eng --init "$model" --batch-tokens 512 --dev-lines 16)
echo "== As it comes: one step that changes nothing"
"${train[@]}" --out "$2/before" --max-steps 1 --learning-rate 1e-12 --lora-rank 1
echo "== After 12 steps"
"${train[@]}" --out "$2/after" --max-steps 12 --warmup-steps 3 --learning-rate 5e-5
