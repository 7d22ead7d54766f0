#!/usr/bin/env bash
# Runs from_t5.toml, which describes this recipe.
exec bash "$(dirname "$0")/../launch.sh" "${0%.sh}.toml" "$@"
