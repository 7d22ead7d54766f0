#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/staple/crossvalidate.sh [--only anchor|neural] [FOLDER]

Five-fold cross-validation on STAPLE's Portuguese dev prompts. FOLDER is the archive's en_pt
(default: $CREOLE_MT_MIRROR/staple/en_pt). The held-out predictions go to runs/staple-pt/anchor.pred.txt
and neural.pred.txt. Run it again to resume. JOBS sets how many folds run at once (default: 2).
STEPS sets how long the model that they share trains (default: 3000).
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
systems="neural anchor"
if [ "${1:-}" = --only ]; then
    case ${2:-} in anchor | neural) systems=$2 && shift 2 ;; *) usage >&2 && exit 2 ;; esac
fi
[ $# -le 1 ] || { usage >&2 && exit 2; }
track=${1:-${CREOLE_MT_MIRROR:-.}/staple/en_pt}
[ -d "$track" ] || { echo "Error: $track is not a folder. Name the en_pt folder of STAPLE's archive." >&2 && exit 1; }

source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
folds=data/staple-pt runs=runs/staple-pt
python "$CREOLE_MT_ROOT/recipes/staple/folds.py" "$track" $folds
mkdir -p $runs

if [ "$systems" != anchor ]; then
    echo "== Train on the single translations, which all folds share"
    creole-mt prepare --pair eng-por --gold $folds/singles.gold.txt --dev-size 150 --test-size 0 \
        --licence "CC BY-NC 4.0" --out $folds/singles
    creole-mt train --data $folds/singles --out $runs/base --preset laptop --vocab-size 3000 \
        --batch-tokens 1500 --max-steps "${STEPS:-3000}" --validate-every 500 --patience 10 \
        --word-swaps 0 --made-up-names 0 --no-copying-start
fi

echo "== Fit and decode each fold; the logs are in $runs"
for system in $systems; do printf "$system %s\n" 1 2 3 4 5; done |
    xargs -n 2 -P "${JOBS:-2}" bash "$CREOLE_MT_ROOT/recipes/staple/fold.sh" "$track"

gold=$(ls "$track"/dev.*.gold.txt)
figure() { creole-mt score --gold "$gold" --pred "$1" --oracle 2>/dev/null | awk -v name="$2" '$0 ~ name { print $NF }'; }
printf '\nWeighted macro F1, each prompt held out:\n%-8s %12s %8s %10s %8s %8s\n' '' expected-f1 top-k threshold all oracle
printf '%-8s %12s\n' AWS "$(figure "$track/dev.en_pt.aws_baseline.pred.txt" 'weighted macro')"
for system in $systems; do
    figures=()
    for rule in expected-f1 top-k threshold all; do
        cat $runs/fold?/$system.$rule.txt >$runs/$system.$rule.txt
        figures+=("$(figure $runs/$system.$rule.txt 'weighted macro')")
    done
    mv $runs/$system.expected-f1.txt $runs/$system.pred.txt
    printf '%-8s %12s %8s %10s %8s %8s\n' $system "${figures[@]}" "$(figure $runs/$system.all.txt oracle)"
done
echo "The task's winner has 55.2, on the test set, with a large pretrained model."
