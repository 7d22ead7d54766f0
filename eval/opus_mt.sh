#!/usr/bin/env bash
# Scores OPUS-MT's published MIT-Haiti outputs, which checks `creole-mt score` against CreoleVal's figures.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
files=$(creole-mt download mit-haiti)
for code in en fr es; do
    echo "$code to hat"
    creole-mt score --hyp "$(grep "$code-ht.hyp$" <<<"$files")" --ref "$(grep "ht-$code.trg$" <<<"$files")" "$@"
done
