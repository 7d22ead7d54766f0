#!/usr/bin/env bash
set -euo pipefail

# name | corpus | train options. The corpora are made below.
variants='
base | official |
adamw | official | --optimizer adamw --learning-rate 2e-3
no-copying-start | official | --no-copying-start
dropout | official | --dropout 0.25 --word-swaps 0
subword-dropout | official | --subword-dropout 0.05
no-made-up-names | official | --made-up-names 0
r-drop | official | --r-drop 5
averaging | official | --average-steps 50
whole-softmax | official | --sampled-pieces 0
4k-pieces | official | --vocab-size 4000
8k-pieces | official | --vocab-size 8000
deep | official | --encoder-layers 6 --decoder-layers 3 --width 96 --heads 3 --ffn-width 384
wide | official | --encoder-layers 2 --decoder-layers 1 --width 160 --heads 5 --ffn-width 640
fewer-entries | fewer-entries |
gatitos | gatitos |
french | french | --pair all --dev-pair mfe-eng
creoles | creoles | --pair all --dev-pair mfe-eng --pair-temperature 5
back-translation | back-translation |
'

usage() {
    cat <<END
Usage: bash eval/ablations.sh MINUTES VARIANT... [train options]

Trains each variant on KreolMorisienMT for the same time, under ./runs or --out, and compares them on dev
with the first. Without --init the model is half as wide as the preset's, so that minutes teach it something.
A variant's own options win over yours. back-translation needs --init, whose model translates.
Run it on a quiet machine; run it again to resume.
Variants: $(cut -d '|' -f 1 <<<"$variants" | xargs)
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
refuse() { echo "Error: $1 See --help." >&2 && exit 2; }
[[ ${1:-} =~ ^[0-9.]+$ ]] || refuse "give the minutes first."
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"
source "$CREOLE_MT_ROOT/recipes/kreolmorisien/steps.sh"
minutes=$1 names=() models=()
shift
while [ $# -gt 0 ] && [ "${1#-}" = "$1" ]; do
    cut -d ' ' -f 1 <<<"$variants" | grep -qxF -- "$1" || refuse "there is no variant '$1'."
    names+=("$1") && shift
done
[ ${#names[@]} -gt 0 ] || refuse "name at least one variant."
sort_options "$@"
refuse_prepare_options
[ -z "$corpus" ] || refuse "the variants make their own --data."
folder=${run:-runs/ablations-$minutes${init:+-continued}}
[ -n "$init" ] || [[ " ${names[*]} " != *" back-translation "* ]] || refuse "back-translation needs --init."
common=(--dropout 0.1 --word-swaps 0.5 --sampled-pieces 1000 --batch-tokens 2000 --validate-every 1000)
[ -n "$init" ] || common+=(--width 128 --ffn-width 512 --vocab-size 16000 --learning-rate 6e-3)
common+=(--max-minutes "$minutes" ${train_options[@]+"${train_options[@]}"})

make_corpus() {
    local prepare=(creole-mt prepare --out "$2" --pair mfe-eng --dataset kreolmorisien)
    case $1 in
    official) "${prepare[@]}" ;;
    fewer-entries) "${prepare[@]}" --weight entries=0.3 ;;
    gatitos) "${prepare[@]}" --dataset gatitos ;;
    french) "${prepare[@]}" --pair mfe-fra ;;
    creoles) "${prepare[@]}" --pair mfe-fra --pair hat-eng --pair acf-eng --dataset bible ;;
    back-translation) back_translate "$init" "$2" ;;
    esac
}

for name in "${names[@]}"; do
    IFS='|' read -r _ text options < <(grep "^$name |" <<<"$variants")
    text=${text// /} corpus=data/ablations/$text
    [ -d "$corpus" ] || make_corpus "$text" "$corpus" >&2
    train_options=("${common[@]}" $options)
    run=$folder/$name train_run mfe-eng
    models+=(--model "$folder/$name")
done
creole-mt evaluate --suite kreolmorisien --split dev --pair mfe-eng --pair eng-mfe "${models[@]}"
