#!/usr/bin/env bash
# Scores a STAPLE submission: a prediction file, a results folder or a CodaLab zip.
set -euo pipefail
[ $# -ge 2 ] || { echo "Usage: bash eval/staple.sh GOLD SUBMISSION [score options]" >&2 && exit 2; }
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
exec creole-mt score --gold "$1" --pred "$2" "${@:3}"
