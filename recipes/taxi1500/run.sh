#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/taxi1500/run.sh [LANGUAGE...] [--zero-shot] [options of `creole-mt taxi run`]

Labels open Bibles under ./data/taxi1500, trains a topic classifier for each, and prints one table.

  LANGUAGE...      the default is eleven Creoles. For a Bible of your own, first run
                   creole-mt taxi project --bible PATH --lang CODE --out data/taxi1500/CODE
  --zero-shot      train on English
  --model MODEL    train on English, and translate the verses into it with this model
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"

leading_languages "$@"
shift "$language_count"
english='' options=()
for option; do
    case $option in --zero-shot | --model | --model=*) english=eng ;; esac
    [ "$option" = --zero-shot ] || options+=("$option")
done

for code in ${languages:=$OPEN_CREOLES} $english; do
    folder=data/taxi1500/$code
    [ -f "$folder/train.tsv" ] || creole-mt taxi project --lang "$code" --out "$folder" >&2 ||
        { echo "For a Bible of your own: creole-mt taxi project --bible PATH --lang $code --out $folder" >&2 && exit 1; }
done
creole-mt taxi run $(printf -- '--test data/taxi1500/%s ' $languages) ${english:+--train data/taxi1500/eng} \
    ${options[@]+"${options[@]}"}
