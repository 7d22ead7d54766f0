"""Times training, decoding and start-up. Run it on a quiet machine.

python eval/speed.py data/bible-hat-eng runs/hat-eng
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from creole_mt import Translator
from creole_mt.data.corpus import Corpus
from creole_mt.text import write_lines


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "creole_mt", *map(str, arguments)], check=True, capture_output=True)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times)


def time_start_up(corpus: Corpus, scratch: Path) -> None:
    print(f"--help: {median_seconds(partial(command, '--help'), 5):.2f} s")
    # Scoring takes as long whatever the hypotheses mean, so the source stands in for them.
    for name, lines in zip(("hyp", "ref"), corpus.read("train", corpus.pairs[0]), strict=True):
        write_lines(scratch / name, lines[:1_500])
    scoring = partial(command, "score", "--hyp", scratch / "hyp", "--ref", scratch / "ref")
    print(f"score, 1,500 lines: {median_seconds(scoring, 5):.2f} s")


def time_training(corpus: Corpus, scratch: Path) -> None:
    run = scratch / "run"
    command("train", "--data", corpus.folder, "--pair", corpus.pairs[0], "--out", run, "--max-steps", 120)
    events = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    speeds = [
        event["tokens_per_second"] for event in events if event["event"] == "train" and event["step"] > 20
    ]
    print(f"training, default preset: {median(speeds):,.0f} target tokens a second")


def time_decoding(corpus: Corpus, model: Path, count: int) -> None:
    pair, translator = corpus.pairs[0], Translator.load(model)
    lines = corpus.read("dev", pair)[0]
    lines = lines[:: max(len(lines) // count, 1)][:count]
    for name, n, groups in (("beam 4", 1, 1), ("plain 50-best", 50, 1), ("diverse 50-best", 50, None)):
        search = partial(translator.nbest, lines, n, *pair, groups=groups)
        fewest = min(len({one.text for one in found}) for found in search())
        rate = len(lines) / median_seconds(search, 3)
        print(f"{name}: {rate:.1f} sentences a second, at least {fewest} distinct each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("model", type=Path, help="a model trained on the corpus")
    parser.add_argument("--lines", type=int, default=100, help="dev lines to decode")
    arguments = parser.parse_args()
    corpus = Corpus(arguments.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        time_start_up(corpus, Path(scratch))
        time_training(corpus, Path(scratch))
    time_decoding(corpus, arguments.model, arguments.lines)


if __name__ == "__main__":
    main()
