#!/usr/bin/env bash
set -euo pipefail

usage() {
    cat <<'END'
Usage: bash benchmarks/speed.sh [--device cuda] [--shapes default flan-t5-small paper mbart-50]
                                [--works training beam-4 ...]

Times training and decoding on KreolMorisienMT: on a CPU beside fairseq and CTranslate2, which it installs under
./runs/peers, and on a GPU beside transformers. It first trains the models that ./runs lacks.
fairseq needs micromamba, mamba or conda. Run it on a quiet Linux machine. benchmarks/speed/run.py has more options.
END
}
case " $* " in *" --help "* | *" -h "*) usage && exit 0 ;; esac
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
corpus=data/kreolmorisien-mfe-eng run=runs/speed t5=runs/speed-t5 peers=$PWD/runs/peers

install_peers() {
    if [ ! -x "$peers/fairseq/bin/fairseq-train" ]; then
        conda=$(command -v micromamba mamba conda | head -n 1) || true
        [ -n "$conda" ] || { echo "Error: fairseq needs micromamba, mamba or conda." >&2 && exit 1; }
        "$conda" create --yes --quiet --prefix "$peers/fairseq" --channel conda-forge \
            python=3.10 fairseq=0.12.3 'pytorch=*=cpu*' sentencepiece
    fi
    [ -d "$peers/ctranslate2" ] || python -m venv "$peers/ctranslate2"
    for python in "$peers/ctranslate2/bin/python" python; do # ours needs it to export
        "$python" -m pip install --quiet --disable-pip-version-check \
            --constraint "$CREOLE_MT_ROOT/constraints.txt" ctranslate2
    done
}

case " $* " in
    *" cuda "* | *"=cuda "*) device=cuda against=(--peer transformers=python) ;;
    *)
        install_peers >&2
        device=cpu against=(--peer "fairseq=$peers/fairseq/bin/python" --peer "ctranslate2=$peers/ctranslate2/bin/python")
        ;;
esac
[ -f "$run/scores.txt" ] ||
    bash "$CREOLE_MT_ROOT/recipes/kreolmorisien/train.sh" mfe eng --max-steps 1000 --vocab-size 4000 \
        --sampled-pieces 0 --device $device --out "$run" >&2
if [[ $device == cpu && (" $* " != *" --shapes"* || $* == *flan-t5-small*) ]]; then
    creole-mt train --data "$corpus" --init google/flan-t5-small --max-steps 200 --out "$t5" >&2
    against+=(--t5 "$t5")
fi
python "$CREOLE_MT_ROOT/benchmarks/speed/run.py" "$corpus" "$run" "${against[@]}" "$@"
