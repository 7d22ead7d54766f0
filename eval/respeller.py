"""The respeller's word accuracy on held-out dictionary entries.

python eval/respeller.py [LANGUAGE...] > respeller.json

It learns from a Creole's sentences alone: its Bible's training verses, or KreolMorisienMT's training pairs.
The entries are the Creole's words that those never have: from its open word lists or, where it has none,
from the word alignment of its held-out verses. An entry is a cognate if some lexifier word with its meaning
is spelt or said much like it, as judged without the respeller. It is right if such a word's respelling is
exactly the entry.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from creole_mt.data import everyday, published
from creole_mt.data.alignment import align_shortest
from creole_mt.data.corpus import PreparedPair
from creole_mt.data.lexifier import english
from creole_mt.data.lexifier.french import French
from creole_mt.data.lexifier.respeller import Symbols, similarity
from creole_mt.data.lexifier.synthesis import align_real_text
from creole_mt.utils.languages import Pair, lexifier_of
from creole_mt.utils.words import WORD, english_stems, lower_words

LANGUAGES = ("hat", "mfe", "acf", "gul", "tcs", "srn")
COGNATE_SIMILARITY = 0.6
french = cache(French)


def entries(real: PreparedPair) -> tuple[str, Iterator[tuple[str, str]]]:
    """Where the entries are from, and each as the Creole's word and an English one."""
    if lists := [name for name in ("wiktionary", "gatitos") if everyday.covers(name, real.pair)]:
        rows = (one for name in lists for one in everyday.read(name, real.pair).splits["train"])
        return " and ".join(lists), ((one.src, one.tgt) for one in rows)
    verses = [one for split in ("train", "dev", "test") for one in real.splits[split]]
    sources, targets = [lower_words(one.src) for one in verses], [lower_words(one.tgt) for one in verses]
    links = align_shortest(sources, targets)
    no_names = {word for one in verses for word in WORD.findall(one.src) if word.islower()}
    linked = ((sources[line][src], targets[line][tgt]) for line, src, tgt in links)
    return "held-out verses", (pair for pair in linked if pair[0] in no_names)


def measure(code: str) -> dict[str, object]:
    pair = Pair(code, "eng")
    real = published.read_kreol_morisien(pair) if code == "mfe" else published.read_bibles(pair)
    corpus, words = align_real_text(real), defaultdict(list)
    if lexifier_of(pair) == "fra":
        respeller = french().fit_respeller(corpus)
        for lemma, glosses in french().glosses.items():
            for gloss in glosses if french().sounds.get(lemma) else ():
                words[gloss].append((lemma, french().sounds[lemma]))
    else:
        respeller = english.fit_respeller(corpus)

    origin, pairs = entries(real)
    candidates: dict[str, set[tuple[str, Symbols]]] = defaultdict(set)
    for word, gloss in pairs:
        if word.isalpha() and word.islower() and word not in corpus.counts:
            forms = [gloss, *(stem for stem in english_stems(gloss) if stem in corpus.english_counts)]
            own = (words.get(form, ()) if words else [(form, tuple(form))] for form in forms)
            candidates[word].update(one for found in own for one in found)
    symbols = sorted({one for own in candidates.values() for _, one in own})
    respelt = dict(zip(symbols, respeller(symbols), strict=True))
    right = {word for word, own in candidates.items() if any(respelt[one] == word for _, one in own)}
    unchanged = {word for word, own in candidates.items() if any(spelt == word for spelt, _ in own)}
    cognates = {
        word
        for word, own in candidates.items()
        if any(
            similarity(form, word) >= COGNATE_SIMILARITY
            for spelt, one in own
            for form in (spelt, "".join(one))
        )
    }
    return {
        "Creole": code,
        "Lexifier": lexifier_of(pair),
        "Cognates learnt": len(respeller.cognates),
        "Entries from": origin,
        "Entries": len(candidates),
        "Of them cognates": len(cognates),
        "Right, % of entries": round(100 * len(right) / len(candidates), 1),
        "Right, % of cognates": round(100 * len(right & cognates) / len(cognates), 1),
        "Right if left as it is, % of cognates": round(100 * len(unchanged & cognates) / len(cognates), 1),
    }


if __name__ == "__main__":
    print(json.dumps([measure(code) for code in sys.argv[1:] or LANGUAGES], indent=1))
