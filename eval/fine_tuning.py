"""What a short fine-tuning on everyday text gains and forgets.

python eval/fine_tuning.py runs/hat-eng-bible > figures.json

The parent is a Haitian model that knows only the Bible. The new text is XCOPA's test part and CMU's medical
sentences, and its dev set is XCOPA's val. 220 steps are what three minutes give on two cores with bf16.
"""

import argparse
import json
import logging
from pathlib import Path

import creole_mt
from creole_mt.data.corpus import extra_dev_files
from creole_mt.utils.languages import Pair

PAIRS = Pair("hat", "eng"), Pair("eng", "hat")


def figures(model: Path, corpus: Path) -> dict[str, str]:
    """BLEU and chrF in each direction."""
    verses = creole_mt.evaluate(model=model, suite="bible", pair=list(map(str, PAIRS)), no_overlap=True)
    scores = {("Bible test", one.pair): one for one in verses.results}
    files = dict(zip(PAIRS[0], extra_dev_files(corpus, "xcopa", PAIRS[0]), strict=True))
    for pair in PAIRS:
        (scores["XCOPA val", str(pair)],) = creole_mt.evaluate(
            model=model, src_file=files[pair.src], ref=files[pair.tgt], pair=str(pair), no_overlap=True
        ).results
    return {
        f"{name}, {pair.replace('-', ' → ')}": f"{one.bleu:.1f} / {one.chrf:.1f}"
        for (name, pair), one in scores.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parent", type=Path)
    parser.add_argument("--steps", type=int, default=220)
    parser.add_argument("--out", type=Path, default=Path("runs/fine-tuning/replay"))
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    corpus = creole_mt.prepare(pair="hat-eng", dataset=["xcopa", "cmu-medical"], out="data/hat-eng-sentences")
    run = creole_mt.train(data=corpus, init=arguments.parent, out=arguments.out, max_steps=arguments.steps)
    models = {"The parent": arguments.parent, "Fine-tuned": run.model}
    rows = [{"BLEU / chrF": name, **figures(model, corpus.path)} for name, model in models.items()]
    print(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
