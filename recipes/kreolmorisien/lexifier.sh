#!/usr/bin/env bash
# Runs lexifier.toml, which describes this recipe.
exec bash "$(dirname "$0")/../launch.sh" "${0%.sh}.toml" "$@"
