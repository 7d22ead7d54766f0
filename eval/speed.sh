#!/usr/bin/env bash
exec bash "$(dirname "$0")/../benchmarks/speed.sh" "$@"
