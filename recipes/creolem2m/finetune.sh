#!/usr/bin/env bash
# train.sh, starting from mBART-50. A later --init names another model.
set -euo pipefail
recipe=$(dirname "${BASH_SOURCE[0]}")/train.sh
case " $* " in *" --help "* | *" -h "*)
    echo "Usage: bash recipes/creolem2m/finetune.sh SRC TGT [train options]"
    echo "Runs train.sh with --init facebook/mbart-large-50-many-to-many-mmt; see train.sh --help."
    exit 0
    ;;
esac
[ $# -ge 2 ] || { bash "${BASH_SOURCE[0]}" --help >&2 && exit 2; }
exec bash "$recipe" "$1" "$2" --init facebook/mbart-large-50-many-to-many-mmt "${@:3}"
