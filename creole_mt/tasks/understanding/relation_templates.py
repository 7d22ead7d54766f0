"""English training sentences for relation classification, from model-written templates.

The paper's English set, Wiki-ZSL, has no clear licence, and lacks four of the Creoles' relations.
"""

import json
import random
import re
from pathlib import Path

import pycountry

from creole_mt.tasks.understanding.examples import Example

_SENTENCES = 120  # for each relation
_SLOT = re.compile(r"([\[<{])(\w+)[]>}]")


def english_relations() -> list[Example]:
    content = json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))
    iso_names = {
        "country": [getattr(one, "common_name", one.name) for one in pycountry.countries],
        "region": [one.name for one in pycountry.subdivisions if one.name.isascii()],
        "language": [one.name for one in pycountry.languages if hasattr(one, "alpha_2")],
    }
    words = {
        kind: sorted(re.split(r",| [(\[]", name)[0] for name in names) for kind, names in iso_names.items()
    }
    words |= content["words"]
    rng, examples = random.Random(0), []
    for relation, templates in content["templates"].items():
        for number in range(_SENTENCES):
            sentence, spans = "", {}
            for part in templates[number % len(templates)].split():
                slot = _SLOT.fullmatch(part)
                text = rng.choice(words[slot[2]]) if slot else part
                spans[slot and slot[1]] = len(sentence), len(sentence) + len(text)
                sentence += f"{text} "
            entities = spans["["], spans["<"]
            texts = sentence.strip(), *(sentence[start:stop] for start, stop in entities)
            examples.append(Example(texts, relation, spans=entities))
    return examples
