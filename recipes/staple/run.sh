#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash recipes/staple/run.sh ARCHIVE TRACK [--no-aws] [train options]

From STAPLE's archive (staple-2020-full-data.tar.gz, or its unpacked folder) to a scored zip for CodaLab.
TRACK is hu, ja, ko, pt or vi. The archive's AWS translations serve as anchors, unless you give --no-aws.
Run it again to resume; finished stages are skipped.
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
[ $# -ge 2 ] || { usage >&2 && exit 2; }
archive=$1 code=$(echo "$2" | tr '[:upper:]' '[:lower:]')
code=${code#en[_-]}
case $code in hu | ja | ko | pt | vi) ;; *) echo "Error: the track is hu, ja, ko, pt or vi, not $2." >&2 && exit 2 ;; esac
system=aws options=()
for word in "${@:3}"; do if [ "$word" = --no-aws ]; then system=own; else options+=("$word"); fi; done

source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"
sort_options ${options[@]+"${options[@]}"}
[ -z "$corpus" ] || { echo "Error: this recipe takes its data from the archive, not from --data." >&2 && exit 2; }
track=en_$code
files=data/staple/$track corpus=data/staple/$track-corpus run=${run:-runs/staple-$track}
fetch_parent
[ -d "$files" ] || python "$CREOLE_MT_ROOT/recipes/staple/unpack.py" "$archive" "$track" "$files"

echo "== Train on the accepted sets, stopping on dev weighted F1"
[ -d "$corpus" ] || prepare_corpus --pair "en-$code" --gold "$files/train.$track.gold.txt" \
    --dev-gold "$files/dev.$track.gold.txt" --test-size 0 --licence "CC BY-NC 4.0"
train_options=(--stop-on weighted-f1 ${train_options[@]+"${train_options[@]}"})
train_run "en-$code"

sources=(--model "$run" ${device_options[@]+"${device_options[@]}"})
if [ $system = aws ] && [ -f "$files/test.$track.aws.txt" ]; then
    for file in "$files"/*.aws.txt; do sources+=(--anchors "$file"); done
elif [ $system = aws ]; then
    echo "The archive has no AWS translations of the test prompts, so none are used." >&2
    system=own
fi
work=$run/$system
if [ ! "$work/submission.zip" -nt "$run/best/model.safetensors" ]; then
    echo "== Fit a selector on dev, and decode the test prompts"
    [ "$work/selector/selector.json" -nt "$run/best/model.safetensors" ] || rm -rf "$work/selector"
    [ -d "$work/selector" ] || creole-mt fit-selector "${sources[@]}" --gold "$files/dev.$track.gold.txt" \
        --train "$files/train.$track.gold.txt" --method beam --nbest 50 --out "$work/selector"
    for kind in prompts gold aws; do
        prompts=$files/test.$track.$kind.txt
        [ ! -f "$prompts" ] || break
    done
    creole-mt decode --format staple --selector "$work/selector" "${sources[@]}" --input "$prompts" \
        --output "$work/results/test.$track.pred.txt"
    (cd "$work" && python -m zipfile -c submission.partial results && mv submission.partial submission.zip)
fi

if [ -f "$files/test.$track.gold.txt" ]; then
    creole-mt score --gold "$files/test.$track.gold.txt" --pred "$work/submission.zip"
else
    echo "The archive has no test gold; the dev figures are in $work/selector/selector.json."
fi
echo "Submit $work/submission.zip"
