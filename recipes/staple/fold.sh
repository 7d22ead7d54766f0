#!/usr/bin/env bash
# One system on one fold, for crossvalidate.sh. It never reads the fold's own gold.
set -euo pipefail
track=$1 system=$2 data=data/staple-pt/fold$3 run=runs/staple-pt/fold$3
singles=data/staple-pt/singles.gold.txt selector=$run/$system-selector
[ ! -f "$run/$system.all.txt" ] || exit 0
mkdir -p "$run"
export OMP_NUM_THREADS=1 # folds run side by side
exec 3>&2 >"$run/$system.log" 2>&1
trap 'tail -n 3 "$run/$system.log" >&3; exit 255' ERR # 255 stops xargs

if [ "$system" = anchor ]; then
    source=(--anchors "$track/dev.en_pt.aws_baseline.pred.txt")
    fitting=(--gold "$data/rest.gold.txt" --anchors "$track/train.en_pt.aws_baseline.pred.txt")
else
    creole-mt prepare --pair eng-por --gold "$data/seen.gold.txt" --gold $singles \
        --dev-gold "$data/unseen.gold.txt" --test-size 0 --licence "CC BY-NC 4.0" --out "$data/corpus"
    creole-mt train --data "$data/corpus" --init runs/staple-pt/base --out "$run/model" --preset laptop \
        --stop-on weighted-f1 --batch-tokens 1500 --warmup-steps 20 --max-steps 300 \
        --validate-every 150
    source=(--model "$run/model")
    fitting=(--gold "$data/unseen.gold.txt" --train "$data/seen.gold.txt" --method beam --nbest 50)
fi
[ -d "$selector" ] || creole-mt fit-selector "${source[@]}" "${fitting[@]}" --train $singles --out "$selector"
source+=(--selector "$selector" --input "$data/scored.prompts.txt")
creole-mt decode --format staple "${source[@]}" --output "$run/$system.expected-f1.txt"
python "$(dirname "${BASH_SOURCE[0]}")/baselines.py" "${source[@]}" --prefix "$run/$system"
echo "$system, fold $3: done" >&3
