#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/creolem2m/all.sh [LANGUAGE...] [--joint] [train options]

Trains a model for each Creole with English, and ends with one table of them all, beside CreoleVal's figures.
Run it again to resume. A budget such as --max-minutes is for each model.

  LANGUAGE...      the default is eleven open Bibles, or every language in --data
  --data CORPUS    a prepared corpus, or a CreoleM2M folder
  --joint          one model for all the languages
  --out FOLDER     where the runs and table.txt go; the default is runs/creolem2m
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"

leading_languages "$@"
shift "$language_count"
creoles=$languages joint='' options=()
for option; do if [ "$option" = --joint ]; then joint=-joint; else options+=("$option"); fi; done
sort_options ${options[@]+"${options[@]}"}
refuse_prepare_options
name_run "creolem2m$joint${corpus:+-$(basename "$corpus")}"
folder=$run
fetch_parent

if [ -n "$corpus" ]; then
    [ -n "$creoles" ] || creoles=$(partners_of_english "$corpus")
    sets=(--data "$corpus")
    if [ -z "$vocab$init" ]; then
        vocab=$folder/shared.model
        [ -f "$vocab" ] || creole-mt vocab --data "$corpus" --out "$vocab" ${encoding[@]+"${encoding[@]}"}
    fi
    for creole in $creoles; do
        has_test_set "$creole" || { echo "No $creole test set: scoring on dev." >&2 && sets+=(--split dev) && break; }
    done
else
    creoles=$(printf '%s\n' ${creoles:-$OPEN_CREOLES} | sort -u | xargs)
    corpus=data/bibles-${creoles// /-} sets=(--suite bible)
    [ -f "$corpus/manifest.json" ] || prepare_corpus --dataset bible $(printf -- '--pair %s-eng ' $creoles)
    [ -n "$vocab$init" ] || vocab=$(bash "$CREOLE_MT_ROOT/spm/build.sh" --also $creoles)
fi

runs=()
if [ -n "$joint" ]; then
    set -- $creoles
    [ $# -gt 1 ] || { echo "Error: --joint needs at least two languages." >&2 && exit 2; }
    train_options=(--pair-temperature 5 --dev-lines 100 ${train_options[@]+"${train_options[@]}"})
    train_both_ways "$folder/all" $(printf '%s-eng ' $creoles)
else
    for creole in $creoles; do train_both_ways "$folder/$creole" "$creole-eng"; done
fi
score_runs "$folder/table.txt" "${sets[@]}"
