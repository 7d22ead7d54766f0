#!/usr/bin/env bash
# Runs ablations.toml, which describes this recipe.
exec bash "$(dirname "$0")/../recipes/launch.sh" "${0%.sh}.toml" "$@"
