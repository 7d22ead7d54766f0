"""Cuts the STAPLE Portuguese dev set into folds of prompts, for crossvalidate.sh.

python folds.py TRACK_FOLDER OUT
"""

import sys
from pathlib import Path

from creole_mt import CreoleMTError
from creole_mt.data.splits import stable_order, text_key
from creole_mt.data.staple_files import Prompt, gold_lines, parse, read_gold
from creole_mt.utils.text import read_raw_lines, write_lines

FOLDS = 5
UNSEEN_SHARE = 0.4  # of the other folds' prompts: kept from the model, to stop it and to fit its selector


def find(folder: Path, pattern: str) -> Path:
    for path in sorted(folder.glob(pattern)):
        return path
    raise CreoleMTError(f"{folder} has no {pattern}.")


def single_translations(folder: Path) -> list[Prompt]:
    """The training prompts with one translation each: their best, or that of a `prompt|translation` file."""
    if any(folder.glob("train.*.gold.txt")):
        return [Prompt(p.id, p.text, [(p.best, 1.0)]) for p in read_gold(find(folder, "train.*.gold.txt"))]
    aws, singles = find(folder, "train.*.aws_baseline.pred.txt"), find(folder, "train.*.one-translation.txt")
    translations = {row.id: row.text for row in parse(read_raw_lines(singles), str(singles), "blind")}
    prompts = parse(read_raw_lines(aws), str(aws), "predictions")
    if missing := sum(prompt.text not in translations for prompt in prompts):
        print(f"Left out {missing} training prompt(s) that {singles.name} lacks.")
    return [Prompt(p.id, p.text, [(translations[p.text], 1.0)]) for p in prompts if p.text in translations]


def main(folder: Path, out: Path) -> None:
    dev = sorted(read_gold(find(folder, "dev.*.gold.txt")), key=lambda prompt: stable_order(prompt.key))
    scored_text = {text_key(text) for p in dev for text in (p.text, *(text for text, _ in p.translations))}
    singles = single_translations(folder)
    kept = [p for p in singles if scored_text.isdisjoint(map(text_key, (p.text, p.best)))]
    print(f"Kept {len(kept):,} single translations; dropped {len(singles) - len(kept)} with text in dev.")
    out.mkdir(parents=True, exist_ok=True)
    write_lines(out / "singles.gold.txt", gold_lines(kept))
    for fold in range(FOLDS):
        place = out / f"fold{fold + 1}"
        place.mkdir(exist_ok=True)
        scored, rest = dev[fold::FOLDS], [prompt for n, prompt in enumerate(dev) if n % FOLDS != fold]
        cut = round(UNSEEN_SHARE * len(rest))
        write_lines(place / "scored.prompts.txt", (f"{prompt.id}|{prompt.text}" for prompt in scored))
        for name, prompts in {
            "scored": scored,
            "rest": rest,
            "unseen": rest[:cut],
            "seen": rest[cut:],
        }.items():
            write_lines(place / f"{name}.gold.txt", gold_lines(prompts))


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), Path(sys.argv[2]))
    except CreoleMTError as error:
        sys.exit(f"Error: {error}")
