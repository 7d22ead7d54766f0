#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/creolem2m/into_english.sh [LANGUAGE...] [train options]

Trains one model from open New Testaments into English, and scores it on each. Two whole Bibles teach it more
English than a New Testament has: the Haitian one, and a second English edition. Run it again to resume.

  LANGUAGE...      the default is acf gul tcs
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"

leading_languages "$@"
shift "$language_count"
creoles=$(printf '%s\n' ${languages:-acf gul tcs} | sort -u | xargs)
for code in $creoles; do
    [[ " $OPEN_CREOLES " = *" $code "* ]] || { echo "Error: $code is not one of $OPEN_CREOLES." >&2 && exit 2; }
done
sort_options "$@"
refuse_prepare_options
[ -z "$corpus" ] || { echo "Error: this recipe takes no --data." >&2 && exit 2; }
name_run "into-english-${creoles// /-}"
fetch_parent

corpus=data/into-english-${creoles// /-}
sources=$(printf '%s\n' $creoles hat | sort -u | xargs)
bibles=data/bibles-${sources// /-}
if [ ! -f "$corpus/manifest.json" ]; then
    # The second edition is only ever a source, so that the model writes in one style.
    edition=$(creole-mt download ebible/engbsb)
    corpus=data/bible-engbsb-eng prepare_corpus --pair eng-eng --src-bible "${edition%%$'\n'*}" \
        --licence "public domain"
    corpus=$bibles prepare_corpus --dataset bible $(printf -- '--pair %s-eng ' $sources)
    prepare_corpus --corpus "$bibles" --corpus data/bible-engbsb-eng $(printf -- '--pair %s-eng ' $sources eng)
fi

recipe=(--one-direction --pair-temperature 5 --dropout 0.1 --word-swaps 0.5 --dev-lines 200)
recipe+=($(printf -- '--dev-pair %s-eng ' $creoles))
[ -n "$init" ] || recipe+=(--vocab-size 8000 --sampled-pieces 2500)
train_options=("${recipe[@]}" $(budget 120 "$@") ${train_options[@]+"${train_options[@]}"})
train_run $(printf '%s-eng ' $creoles) all
score_run --suite bible $(printf -- '--pair %s-eng ' $creoles)
