"""Writes the demo's Haitian-English sample: model-written and synthetic, from a phrase grammar.

It shows that the toolkit works. No speaker has checked it, and a score on it says nothing about
how well real text is translated.
"""

import random
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

# Haitian, the English form of "be" that it takes, and every right English.
SUBJECTS = [
    ("mwen", "am", ["I"]),
    ("ou", "are", ["you"]),
    ("li", "is", ["he", "she"]),
    ("nou", "are", ["we"]),
    ("yo", "are", ["they"]),
    ("pwofesè a", "is", ["the teacher"]),
    ("doktè a", "is", ["the doctor"]),
    ("timoun nan", "is", ["the child", "the kid"]),
    ("timoun yo", "are", ["the children", "the kids"]),
    ("manman m", "is", ["my mother", "my mom"]),
    ("papa m", "is", ["my father", "my dad"]),
    ("zanmi m", "is", ["my friend"]),
    ("elèv yo", "are", ["the students", "the pupils"]),
]
FOOD = {
    "diri": ["rice"],
    "pen": ["bread"],
    "pwason": ["fish"],
    "yon mango": ["a mango"],
    "mayi": ["corn", "maize"],
}
DRINKS = {"dlo": ["water"], "kafe": ["coffee"], "ji": ["juice"]}
PRINT = {"yon liv": ["a book"], "jounal la": ["the newspaper", "the paper"], "lèt la": ["the letter"]}
THINGS = {"machin nan": ["the car"], "bisiklèt la": ["the bicycle", "the bike"], "rad yo": ["the clothes"]}
# Haitian; the English base, past and -ing forms; and the objects that make sense.
VERBS = [
    ("manje", ("eat", "ate", "eating"), FOOD),
    ("kwit", ("cook", "cooked", "cooking"), {name: FOOD[name] for name in ("diri", "pwason", "mayi")}),
    ("bwè", ("drink", "drank", "drinking"), DRINKS),
    ("li", ("read", "read", "reading"), PRINT),
    ("lave", ("wash", "washed", "washing"), THINGS),
    ("achte", ("buy", "bought", "buying"), FOOD | DRINKS | THINGS),
    ("vann", ("sell", "sold", "selling"), FOOD | THINGS),
    ("chèche", ("look for", "looked for", "looking for"), PRINT | THINGS),
]
PLACES = {"": [""], "nan mache a": ["at the market"], "lavil": ["in town"], "nan lakou a": ["in the yard"]}
PAST = {"": "", "yè": "yesterday", "maten an": "this morning"}
PRESENT = {"": "", "kounye a": "now", "jodi a": "today"}
FUTURE = {"": "", "demen": "tomorrow", "aswè a": "tonight"}
PROMPTS = {"test": 200, "dev": 100, "train": 2_000}
TRANSLATIONS_IN_TRAINING = 2


def verb_phrases(be: str, base: str, past: str, ing: str) -> list[tuple[str, list[str], dict[str, str]]]:
    """Each Haitian marker of tense and negation, its English, and the times that go with it."""
    wants, does = ("wants", "does") if be == "is" else ("want", "do")
    is_not = ["am not"] if be == "am" else [f"{be} not", f"{be}n't"]
    return [
        ("te", [past], PAST),
        ("pa t", [f"did not {base}", f"didn't {base}"], PAST),
        ("ap", [f"{be} {ing}"], PRESENT),
        ("p ap", [f"{negative} {ing}" for negative in is_not], PRESENT),
        ("pral", [f"will {base}", f"{be} going to {base}"], FUTURE),
        ("vle", [f"{wants} to {base}"], FUTURE),
        ("pa vle", [f"{does} not want to {base}", f"{does}n't want to {base}"], FUTURE),
        ("ka", [f"can {base}", f"{be} able to {base}"], PRESENT),
        ("dwe", [f"must {base}", f"{'has' if be == 'is' else 'have'} to {base}"], FUTURE),
    ]


def sentence(*phrases: str) -> str:
    text = " ".join(filter(None, phrases))
    return f"{text[0].upper()}{text[1:]}."


def expand() -> Iterator[tuple[str, list[str]]]:
    """Every Haitian sentence that has several right translations, with all of them."""
    for (subject, be, subjects), (verb, forms, objects) in product(SUBJECTS, VERBS):
        for (marker, verbs, times), thing, place in product(verb_phrases(be, *forms), objects, PLACES):
            clauses = list(product(subjects, verbs, objects[thing], PLACES[place]))
            for time, when in times.items():
                english = [sentence(*clause, when) for clause in clauses]
                english += [sentence(f"{when},", *clause) for clause in clauses if when]
                if len(english) > 1:
                    yield sentence(subject, marker, verb, thing, place, time), english


def write(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def accepted_sets(split: str, prompts: list[tuple[str, list[str]]]) -> Iterator[str]:
    """Lines in STAPLE's format. There are no learners to count, so the weights are equal."""
    for number, (haitian, english) in enumerate(prompts, 1):
        yield f"{split}_{number}|{haitian}"
        yield from (f"{one}|{1 / len(english):.6f}" for one in english)
        yield ""


def main(folder: Path) -> None:
    (folder / "references").mkdir(parents=True, exist_ok=True)
    write(folder / "README.txt", [str(__doc__).replace("Writes the", "The").strip()])
    chance = random.Random(0)
    drawn = iter(chance.sample(list(expand()), sum(PROMPTS.values())))
    for split, size in PROMPTS.items():
        prompts = [next(drawn) for _ in range(size)]
        count = TRANSLATIONS_IN_TRAINING if split == "train" else 1
        pairs = [(haitian, one) for haitian, english in prompts for one in chance.sample(english, count)]
        write(folder / f"{split}.hat", [haitian for haitian, _ in pairs])
        write(folder / f"{split}.eng", [english for _, english in pairs])
        if split != "train":
            write(folder / f"{split}.gold.txt", list(accepted_sets(split, prompts)))
        if split == "test":
            for n in range(max(len(english) for _, english in prompts)):
                lines = [english[n % len(english)] for _, english in prompts]
                write(folder / "references" / f"{n + 1:02}.eng", lines)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
