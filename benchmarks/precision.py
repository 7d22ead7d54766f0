"""What a faster precision costs: BLEU and chrF on the whole dev set, both ways, beside fp32's.

python benchmarks/precision.py data/kreolmorisien-mfe-eng runs/speed
"""

import argparse
from pathlib import Path

from creole_mt import Translator
from creole_mt.data.corpus import Corpus
from creole_mt.metrics import bleu_chrf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", help="trained on the corpus, in both directions")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--device")
    arguments = parser.parse_args()
    corpus, precisions = Corpus(arguments.corpus), ("fp32", arguments.precision)
    pair = corpus.pairs[0]
    dev = dict(zip(pair, corpus.read("dev", pair), strict=True))
    translators = [
        Translator.load(arguments.model, device=arguments.device, precision=name) for name in precisions
    ]

    print(f"| BLEU / chrF | {' | '.join(precisions)} | Same output |\n|---|---|---|---|")
    for beam in (4, 50):
        for src, tgt in (pair, pair.reverse):
            outputs = [
                one.translate(dev[src], src, tgt, beam=beam, no_repeat_ngram=0, raw=True)
                for one in translators
            ]
            scores = (bleu_chrf.score(output, [dev[tgt]], ("bleu", "chrf")) for output in outputs)
            cells = " | ".join(f"{score['bleu']:.2f} / {score['chrf']:.2f}" for score in scores)
            same = sum(one == other for one, other in zip(*outputs, strict=True)) / len(dev[src])
            print(f"| {src} → {tgt}, beam {beam} | {cells} | {same:.0%} |", flush=True)


if __name__ == "__main__":
    main()
