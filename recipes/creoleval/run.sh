#!/usr/bin/env bash
# Runs run.toml, which describes this recipe.
exec bash "$(dirname "$0")/../launch.sh" "${0%.sh}.toml" "$@"
