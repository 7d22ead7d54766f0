#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/kreolmorisien/train.sh [SRC TGT] [train options]

Trains on KreolMorisienMT's official splits and scores on its test set, under ./data and ./runs.
The languages are mfe with eng or fra, either way round; the default is mfe eng.
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
case ${1:--} in -*) set -- mfe eng "$@" ;; esac
[ $# -ge 2 ] || { usage >&2 && exit 2; }

source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"
src=$(language "$1")
tgt=$(language "$2")
sort_options "${@:3}"
name_run "kreolmorisien-$src-$tgt"
fetch_parent

if [ "$src" = mfe ]; then stored=$src-$tgt; else stored=$tgt-$src; fi
if [ -z "$corpus" ]; then
    corpus=data/kreolmorisien-$stored
    prepare_corpus --dataset kreolmorisien --pair "$stored"
fi
train_run "$src-$tgt"
score_run --suite kreolmorisien
say_what_next "Your sentence."
