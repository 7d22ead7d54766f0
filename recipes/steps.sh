# Sourced by the training recipes, after env.sh.

OPEN_CREOLES="acf bzj cbk djk gul hat mkn srm srn tcs tdt"

# The three-letter form of a language code.
language() {
    python -c '
import sys
from creole_mt import CreoleMTError
from creole_mt.utils import languages
try:
    print(languages.language(sys.argv[1]))
except CreoleMTError as error:
    sys.exit(f"Error: {error}")' "$1"
}

# Sets $languages and $language_count from the arguments before the first option.
leading_languages() {
    languages='' language_count=0
    while [ $# -gt 0 ] && [ "${1#-}" = "$1" ]; do
        languages+=" $(language "$1")"
        language_count=$((language_count + 1))
        shift
    done
}

# The languages that a corpus pairs with English.
partners_of_english() {
    python -c '
import pathlib, sys
from creole_mt import CreoleMTError
from creole_mt.data.corpus import Corpus
try:
    pairs = Corpus(pathlib.Path(sys.argv[1])).pairs
except CreoleMTError as error:
    sys.exit(f"Error: {error}")
codes = sorted({code for pair in pairs if "eng" in pair for code in pair} - {"eng"})
print(*codes or sys.exit(f"Error: {sys.argv[1]} pairs no language with English."))' "$1"
}

# Sorts a recipe's options into $corpus, $run, $vocab and $init, and the arrays for `prepare` and `train`.
sort_options() {
    corpus='' run='' vocab='' preset='' init='' prepare_options=() train_options=() device_options=() encoding=()
    while [ $# -gt 0 ]; do
        case $1 in --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;; esac
        case $1 in
        --one-direction | --both-directions | --trim | --no-trim | --freeze-embeddings | --*gradient-checkpointing | \
            --*cuda-graphs | --*copying-start)
            train_options+=("$1") && shift && continue
            ;;
        --*) [ $# -gt 1 ] || { echo "Error: $1 needs a value." >&2 && exit 2; } ;;
        *) echo "Error: expected an option such as --max-minutes, not '$1'." >&2 && exit 2 ;;
        esac
        case $1 in
        --data) corpus=$2 ;;
        --out) run=$2 ;;
        --vocab) vocab=$2 ;;
        --preset) preset=$2 && train_options+=("$1" "$2") ;;
        --init) init=$2 && train_options+=("$1" "$2") ;;
        --device | --precision) device_options+=("$1" "$2") ;;
        --encoding) encoding=("$1" "$2") ;;
        --*-file | --*table | --*-column | --*-bible | --versification | --dev-size | --test-size | --exclude | \
            --max-length-ratio | --dataset | --corpus | --weight | --licence)
            prepare_options+=("$1" "$2")
            ;;
        *) train_options+=("$1" "$2") ;;
        esac
        shift 2
    done
}

# The option for $1 minutes, unless the user's options, which follow, have a budget of their own.
budget() {
    case " ${*:2} " in *" --max-steps"* | *" --max-minutes"*) ;; *) echo --max-minutes "$1" ;; esac
}

refuse_prepare_options() {
    [ ${#prepare_options[@]} -eq 0 ] || { echo "Error: this recipe takes no ${prepare_options[0]}." >&2 && exit 2; }
}

# Sets $run, unless the user did, from a name and from the options that make a run different.
name_run() {
    local parent=${init%/}
    parent=${parent%/best}
    run=${run:-runs/$1${init:+-from-${parent##*/}}${preset:+-$preset}}
}

# A model that cannot be had or used should fail before any other work. A started run does not need it.
fetch_parent() {
    [ -z "$init" ] || [ -f "$run/state.safetensors" ] || creole-mt download --model "$init" >/dev/null
}

# The ${array[@]+...} form lets bash 3 (macOS) expand an empty array under `set -u`.
prepare_corpus() {
    creole-mt prepare "$@" --out "$corpus" ${prepare_options[@]+"${prepare_options[@]}"} ${encoding[@]+"${encoding[@]}"}
}

train_run() {
    creole-mt train --data "$corpus" $(printf -- '--pair %s ' "$@") --out "$run" ${vocab:+--vocab "$vocab"} \
        ${train_options[@]+"${train_options[@]}"} ${device_options[@]+"${device_options[@]}"} \
        ${encoding[@]+"${encoding[@]}"}
}

# Trains the pairs in the run $1 and, if that has one direction, their reverses in another. Adds to $runs.
train_both_ways() {
    local run=$1 pair reverses=()
    shift
    for pair; do reverses+=("${pair#*-}-${pair%-*}"); done
    train_run "$@"
    runs+=("$run")
    if ! grep -q "\"${reverses[0]}\"" "$run/best/config.json"; then
        run+=-reverse
        train_run "${reverses[@]}"
        runs+=("$run")
    fi
}

# A CreoleM2M folder need not have test files, and a user may have asked for no test set.
has_test_set() {
    [ -n "$(find "$corpus/" -maxdepth 1 -name "test.*$1*" -size +0)" ]
}

# Prints one table for $runs and keeps it in the file $1, translating again only if a model has changed.
score_runs() {
    local table=$1 run models=() stale='' scores
    shift
    for run in "${runs[@]}"; do
        models+=(--model "$run")
        [ "$table" -nt "$run/best/model.safetensors" ] || stale=yes
    done
    [ "$(cat "$table.runs" 2>/dev/null)" = "${runs[*]}" ] || stale=yes
    if [ -n "$stale" ]; then
        scores=$(creole-mt evaluate "${models[@]}" "$@" \
            ${device_options[@]+"${device_options[@]}"} ${encoding[@]+"${encoding[@]}"})
        echo "$scores" >"$table"
        echo "${runs[*]}" >"$table.runs"
    fi
    echo
    cat "$table"
}

# Prints the run's scores, translating again only if its model has changed.
score_run() {
    if [ ! "$run/scores.txt" -nt "$run/best/model.safetensors" ]; then
        local scores
        scores=$(creole-mt evaluate --model "$run" --outputs "$run/outputs" "$@" \
            ${device_options[@]+"${device_options[@]}"} ${encoding[@]+"${encoding[@]}"})
        echo "$scores" >"$run/scores.txt"
    fi
    echo
    cat "$run/scores.txt"
}

say_what_next() {
    local model
    model=$(printf %q "$run")
    printf '\nThe model is in %s. Next:\n' "$run/best"
    [ -z "${CREOLE_MT_ACTIVATE:-}" ] || echo "  $CREOLE_MT_ACTIVATE"
    echo "  echo \"$1\" | creole-mt decode --model $model --nbest 50"
    echo "  creole-mt decode --model $model --input in.txt --output out.txt"
    echo "  creole-mt score --hyp out.txt --ref ref.txt"
}
