#!/usr/bin/env bash
# Trains two small models with real fairseq, imports them, and counts the lines with the same greedy output.
set -euo pipefail
[ $# -eq 3 ] || { echo "Usage: bash eval/fairseq_import.sh PATH/TO/FAIRSEQ/ENV/bin HAT_ENG_CORPUS WORK" >&2 && exit 2; }
source "$(dirname "${BASH_SOURCE[0]}")/../recipes/env.sh"
fairseq=$1 corpus=$2 work=$3
export TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1 # fairseq cannot read its own checkpoints otherwise
mkdir -p "$work"
creole-mt vocab --data "$corpus" --size 2000 --out "$work/spm.model"
for file in {train,dev}.hat-eng.{hat,eng}; do
    python -c '
import sys, sentencepiece
cut = sentencepiece.SentencePieceProcessor(sys.argv[1])
sys.stdout.writelines(" ".join(cut.encode(line.strip(), out_type=str)) + "\n" for line in sys.stdin)
' "$work/spm.model" <"$corpus/$file" >"$work/$file"
done
head -n 500 "$corpus/dev.hat-eng.hat" >"$work/input"

check() { # name, fairseq-preprocess options, fairseq-train options
    local run=$work/$1
    if [ ! -f "$run/checkpoint_last.pt" ]; then
        rm -rf "$run"
        "$fairseq/fairseq-preprocess" -s hat -t eng --trainpref "$work/train.hat-eng" \
            --validpref "$work/dev.hat-eng" --destdir "$run" $2 >&2
        "$fairseq/fairseq-train" "$run" --save-dir "$run" --cpu --arch transformer $3 \
            --{en,de}coder-layers=2 --{en,de}coder-embed-dim=96 --{en,de}coder-ffn-embed-dim=192 \
            --{en,de}coder-attention-heads=4 --dropout 0 --optimizer adam --lr 3e-3 --lr-scheduler inverse_sqrt \
            --warmup-updates 100 --max-tokens 1200 --max-update 600 --no-epoch-checkpoints --num-workers 0 >&2
    fi
    "$fairseq/fairseq-interactive" "$run" -s hat -t eng --path "$run/checkpoint_last.pt" --cpu --beam 1 \
        --max-len-b 60 --bpe sentencepiece --sentencepiece-model "$work/spm.model" --buffer-size 500 \
        --batch-size 50 <"$work/input" | grep '^D-' | cut -f3 >"$run/theirs"
    rm -rf "$run/imported"
    creole-mt import --checkpoint "$run/checkpoint_last.pt" --src-dict "$run/dict.hat.txt" \
        --tgt-dict "$run/dict.eng.txt" --spm "$work/spm.model" --out "$run/imported"
    creole-mt decode --model "$run/imported" --input "$work/input" --raw --beam 1 --max-length 60 --precision fp32 |
        paste - "$run/theirs" | awk -F '\t' -v name="$1" '
            { gsub(/ +/, " ", $2); same += $1 == $2; kinds += !seen[$2]++ }
            END { print name ": the same output on " same " of " NR " lines (" kinds " distinct outputs)" }'
}
check post-norm-untied "" ""
check pre-norm-tied --joined-dictionary \
    "--encoder-normalize-before --decoder-normalize-before --share-all-embeddings --decoder-learned-pos"
