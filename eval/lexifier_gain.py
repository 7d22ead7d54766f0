"""What respelt English gains on everyday sentences, for Creoles that have only a New Testament.

python eval/lexifier_gain.py STEPS [LANGUAGE...] > gain.json

Each Creole gets two models into English, of equal steps: one from its Bible alone, and one with `--lexifier`.
They are scored on APiCS's examples, which stay out of both, and on Bible dev. The p-value is that of a paired
bootstrap test of their chrF on APiCS. A finished run is not trained again.
"""

import json
import sys
from pathlib import Path

from creole_mt import evaluate, prepare, train
from creole_mt.data import published
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import write_lines


def measure(code: str, steps: int) -> dict[str, object]:
    pair, runs = f"{code}-eng", []
    examples = Path(f"data/apics-{code}.txt")
    examples.parent.mkdir(exist_ok=True)
    write_lines(examples, published.READERS["apics"](Pair(code, "eng")).held_out_text())
    for name, lexifier in (("bible", False), ("lexifier", True)):
        corpus = Path(f"data/gain-{code}-{name}")
        if not corpus.exists():
            prepare(pair=pair, dataset="bible", lexifier=lexifier, exclude=examples, out=corpus)
        runs.append(
            train(
                data=corpus, out=f"runs/gain-{steps}/{code}-{name}", both_directions=False,
                vocab_size=4_000, sampled_pieces=0,
                length_penalty=1.0, max_steps=steps, validate_every=steps, dev_lines=300,
            )
        )  # fmt: skip
    scores = evaluate(model=runs, suite="apics", pair=pair, no_overlap=True)
    without, with_lexifier = scores.results
    assert with_lexifier.p_values and runs[0].dev_scores and runs[1].dev_scores
    return {
        "Creole": code,
        "APiCS lines": without.lines,
        "chrF of copying the source": round(scores.to_dict()["results"][0]["copy_source"]["chrf"], 1),
        "chrF, Bible alone": round(without.chrf, 1),
        "chrF, with the lexifier": round(with_lexifier.chrf, 1),
        "p": round(with_lexifier.p_values["chrf"], 3),
        "Bible dev BLEU, Bible alone": round(runs[0].dev_scores.bleu, 1),
        "Bible dev BLEU, with the lexifier": round(runs[1].dev_scores.bleu, 1),
    }


if __name__ == "__main__":
    if len(sys.argv) < 2 or not sys.argv[1].isdigit():
        sys.exit(__doc__)
    print(json.dumps([measure(code, int(sys.argv[1])) for code in sys.argv[2:] or ("gul", "srn")], indent=1))
