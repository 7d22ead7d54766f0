#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/kreolmorisien/more.sh [train options]

The best Morisien and English model that the open data gives in two hours. It trains on KreolMorisienMT's pairs for
60 minutes, back-translates text in both languages, trains on for 50, and scores on the test set. Options go to both
trainings, so a budget is for each. The back-translated corpus is kept beside the run. Run it again to resume.

  --init MODEL     skips the first training: this model translates, and trains on
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"
source "$CREOLE_MT_ROOT/recipes/kreolmorisien/steps.sh"
sort_options "$@"
refuse_prepare_options
[ -z "$corpus" ] || { echo "Error: this recipe takes no --data." >&2 && exit 2; }
name_run kreolmorisien-more
fetch_parent
given=(${train_options[@]+"${train_options[@]}"})

if [ -z "$init" ]; then
    init=$run-first corpus=data/kreolmorisien-mfe-eng
    prepare_corpus --dataset kreolmorisien --pair mfe-eng
    train_options=($(budget 60 "$@") ${given[@]+"${given[@]}"})
    run=$init train_run mfe-eng eng-mfe
fi

corpus=$run-corpus
back_translate "$init" "$corpus"
train_options=(--init "$init" --learning-rate 3e-3 --warmup-steps 30 --word-swaps 0.5 --sampled-pieces 2500)
train_options+=($(budget 50 "$@") ${given[@]+"${given[@]}"})
vocab='' train_run mfe-eng eng-mfe
score_run --suite kreolmorisien --pair mfe-eng --pair eng-mfe
say_what_next "Your sentence."
