#!/usr/bin/env bash
# The whole job, offline, on a synthetic sample: prepare, vocabulary, train, 50-best, score, STAPLE sets.
# Usage: bash recipes/demo/run.sh [train options]
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../env.sh"
source "$CREOLE_MT_ROOT/recipes/steps.sh"

sample=data/demo/sample corpus=data/demo/corpus run=runs/demo

echo "== 1/6 Prepare a model-written, synthetic Haitian-English sample"
python "$CREOLE_MT_ROOT/recipes/demo/make_sample.py" $sample
creole-mt prepare --pair hat-eng --out $corpus --licence "MIT; model-written and synthetic" \
    --src-file $sample/train.hat --tgt-file $sample/train.eng \
    --dev-src-file $sample/dev.hat --dev-tgt-file $sample/dev.eng \
    --test-src-file $sample/test.hat --test-tgt-file $sample/test.eng

echo "== 2/6 Build a vocabulary"
creole-mt vocab --data $corpus --size 700 --out data/demo/vocab.model

echo "== 3/6 Train"
creole-mt train --data $corpus --pair hat-eng --vocab data/demo/vocab.model --out $run --preset laptop \
    --width 128 --ffn-width 512 --encoder-layers 2 --batch-tokens 1500 --dropout 0.1 --word-swaps 0 \
    --validate-every 300 --max-minutes 1.75 "$@"

echo "== 4/6 List 50 translations of each test sentence, none of which training saw"
creole-mt decode --model $run --nbest 50 --input $sample/test.hat --output $run/test.50best.tsv
head -n 1 $sample/test.hat
head -n 6 $run/test.50best.tsv
echo "(all of them are in $run/test.50best.tsv)"

echo "== 5/6 Score the best of each against all its right translations"
creole-mt decode --model $run --input $sample/test.hat --output $run/test.hyp
creole-mt score --hyp $run/test.hyp $(printf -- '--ref %s ' $sample/references/*.eng)

echo "== 6/6 Learn on dev which candidates to keep, and score a whole set for each test sentence"
rm -rf $run/selector
creole-mt fit-selector --gold $sample/dev.gold.txt --model $run --nbest 20 --no-rewrites --out $run/selector
creole-mt decode --model $run --format staple --selector $run/selector --input $sample/test.gold.txt \
    --output $run/test.pred.txt
awk '!NF { exit } 1' $run/test.pred.txt
creole-mt score --gold $sample/test.gold.txt --pred $run/test.pred.txt
echo "The sample is a toy grammar: these scores show that the toolkit runs, not how well it translates."

say_what_next "Manman m pral achte pen demen."
echo "For a real model: bash $(printf %q "$CREOLE_MT_ROOT/recipes/creolem2m/train.sh") hat eng"
