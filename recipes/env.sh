# Sourced by every script. Leaves `python` and `creole-mt` on the PATH: those of the active
# environment if it has the package, else those of .venv, which is made and filled when needed.
# Set CREOLE_MT_EXTRA first to install that extra into .venv too.

CREOLE_MT_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

_active_environment_will_do() {
    command -v creole-mt >/dev/null || return 1
    local modules=creole_mt
    [ "${CREOLE_MT_EXTRA:-}" != test ] || modules+=" pytest xdist hypothesis ruff mypy importlinter ctranslate2 machine"
    # From /, so that a checkout in the current folder does not pass for an installed package.
    (cd / && python -c 'import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' \
        $modules 2>/dev/null)
}

_use_venv() {
    local venv=$CREOLE_MT_ROOT/.venv python=${PYTHON:-python3}
    if [ ! -x "$venv/bin/pip" ]; then
        # An Intel Python under Rosetta reports x86_64 too, and has the same lack.
        if [ "$("$python" -c 'import platform as p; print(p.system(), p.machine())')" = "Darwin x86_64" ]; then
            echo "Error: torch has had no build for Intel Macs since 2.2, and creole-mt needs 2.11." \
                "On Apple silicon, set PYTHON to an arm64 Python." >&2
            return 1
        fi
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))'; then
            echo "Error: creole-mt needs Python 3.10 or later. Set PYTHON to one." >&2
            return 1
        fi
        "$python" -m venv "$venv" >&2 || return 1
    fi
    local wanted stamp=$venv/installed${CREOLE_MT_EXTRA:+-$CREOLE_MT_EXTRA}
    wanted=$(cat "$CREOLE_MT_ROOT"/{pyproject.toml,setup.py,constraints.txt,creole_mt/backends/cpu/csrc/*.[ch]} | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing creole-mt into $venv; this happens once." >&2
        if ! (cd "$CREOLE_MT_ROOT" && "$venv/bin/python" -m pip install --constraint constraints.txt \
            --editable ".${CREOLE_MT_EXTRA:+[$CREOLE_MT_EXTRA]}") >"$venv/install.log" 2>&1; then
            tail -n 15 "$venv/install.log" >&2
            echo "Error: the install failed; see $venv/install.log." >&2
            return 1
        fi
        echo "$wanted" | tee "$venv/installed" >"$stamp"
    fi
    export PATH=$venv/bin:$PATH
    export CREOLE_MT_ACTIVATE="source $(printf %q "$venv/bin/activate")"
}

_active_environment_will_do || _use_venv || exit 1
