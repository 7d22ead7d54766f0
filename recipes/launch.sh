#!/usr/bin/env bash
# Usage: bash recipes/launch.sh FILE.toml [arguments]
# Installs the toolkit if need be, and runs `creole-mt recipe`. Help needs no install.
set -euo pipefail
case " $* " in *" --help "* | *" -h "*) sed -n '/^description = """$/,/^"""$/p' "$1" | sed '1d;$d' && exit 0 ;; esac
case " $* " in *" --src-bible"* | *" --tgt-bible"*) CREOLE_MT_EXTRA=bibles ;; esac
source "$(dirname "${BASH_SOURCE[0]}")/env.sh"
exec creole-mt recipe "$@"
