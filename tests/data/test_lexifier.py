"""Respelling the lexifier. The Creoles here are made by known rules, which are the oracle."""

import json
import re
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import write

from creole_mt import CreoleMTError, prepare
from creole_mt.data.corpus import Corpus
from creole_mt.data.lexifier import french_resources
from creole_mt.data.lexifier.french_resources import Reading
from creole_mt.data.lexifier.french_tagging import tag
from creole_mt.data.lexifier.french_transfer import Grammar, Transfer
from creole_mt.data.lexifier.respeller import Respeller, _best_alignment, _fit_emissions
from creole_mt.data.lexifier.typology import TYPOLOGIES, Typology
from creole_mt.data.lexifier.word_choice import AlignedCorpus
from creole_mt.utils.languages import Pair
from creole_mt.utils.words import english_inflection, english_stems

PAIR = Pair("jam", "eng")


def made_up_words(count, seed=0):
    rng, words = Random(seed), set()
    while len(words) < count:
        syllables = [rng.choice(["th", *"bcfklmnpt"]) + rng.choice("aeiou") for _ in range(rng.randint(2, 3))]
        words.add("".join(syllables) + rng.choice(["", "r", "n"]))
    return Random(seed).sample(sorted(words), count)


def by_rule(word):
    """One rule joins two letters, one splits a letter, and two depend on what follows."""
    return (
        re.sub("r$", "", re.sub("c(?=[ei])", "s", word))
        .replace("th", "d")
        .replace("c", "k")
        .replace("u", "ou")
    )


def test_the_respeller_finds_the_rules_among_false_candidates():
    words = made_up_words(500)
    seen, unseen = words[:400], words[400:]
    candidates = [(word, tuple(word), by_rule(word)) for word in seen]
    candidates += [(word, tuple(word), by_rule(other)) for word, other in zip(seen, seen[::-1], strict=True)]
    respelt = Respeller.from_candidates(candidates)(list(map(tuple, unseen)))
    assert sum(got == by_rule(word) for got, word in zip(respelt, unseen, strict=True)) >= 95
    assert sum(word == by_rule(word) for word in unseen) < 40


@given(st.lists(st.tuples(st.text("abc", min_size=2, max_size=5), st.text("abx", max_size=4)), min_size=1))
def test_an_alignment_spells_the_word(pairs):
    cognates = [(tuple(symbols), word) for symbols, word in pairs]
    emissions = _fit_emissions(cognates)
    for symbols, word in cognates:
        letters = _best_alignment(symbols, word, emissions)
        assert len(letters) == len(symbols) and "".join(letters) == word


@pytest.mark.parametrize(
    "stem, ending, form",
    [
        ("city", "s", "cities"), ("box", "s", "boxes"), ("day", "s", "days"), ("bake", "ed", "baked"),
        ("stop", "ed", "stopped"), ("carry", "ed", "carried"), ("bake", "ing", "baking"),
        ("see", "ing", "seeing"), ("run", "ing", "running"), ("open", "ing", "opening"),
    ],
)  # fmt: skip
def test_english_inflection_and_its_reverse(stem, ending, form):
    assert english_inflection(stem, ending) == form
    assert stem in english_stems(form)


@pytest.fixture
def corpus_files():
    """A Creole's word list and sentences, and English text with words that those lack."""
    words, rng = made_up_words(640), Random(1)
    known, new = words[:560], words[560:]
    lines = [*known, *(" ".join(rng.sample(known, 5)) for _ in range(200))]
    rows = [f"{' '.join(map(by_rule, line.split()))}\t{line}" for line in lines]
    held_out = " ".join(known[:6])
    english = [" ".join(rng.sample(new, 4)) + "." for _ in range(60)]
    return {
        "pair": "jam-eng",
        "table": write(Path("train.tsv"), ["jam\teng", *rows]),
        "dev_table": write(Path("dev.tsv"), ["jam\teng", f"{by_rule(held_out)}\t{held_out}"]),
        "test_size": 0,
        "lexifier": True,
        "lexifier_text": write(Path("english.txt"), [*english, "", held_out]),
    }


def test_english_is_respelt_marked_weighted_and_kept_clear_of_dev(corpus_files):
    result = prepare(**corpus_files, out="corpus", weight="lexifier/dictionary=2", licence="CC0")
    examples = list(Corpus(result.path).examples("train", PAIR))
    assert {one.respelt for one in examples if one.origin == "train.tsv"} == {""}
    synthetic = [one for one in examples if one.origin.startswith("lexifier/")]
    assert {one.respelt for one in synthetic} == {"jam"}
    entries = [one for one in synthetic if one.origin == "lexifier/dictionary"]
    assert len(entries) >= 70 and sum(one.src == by_rule(one.tgt) for one in entries) >= 0.9 * len(entries)
    assert all(0.2 <= one.weight < 1 for one in entries)
    sentences = [one for one in synthetic if one.origin == "lexifier/sentences"]
    assert sum(len(one.tgt.split()) for one in sentences) == 60 * 4
    dropped = [json.loads(line) for line in result.dropped_file.read_text().splitlines()]
    (held_out,) = Corpus(result.path).read("dev", PAIR)[1]
    assert [row["tgt"] for row in dropped if row["source"] == "lexifier/sentences"] == [held_out]
    with pytest.raises(CreoleMTError, match="respelt text already"):
        prepare(pair="jam-eng", corpus=result, lexifier=True, out="again")
    assert "english.txt: CC0" in str(result) and "No tense or noun markers" in result.pairs[0].warnings[-1]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"pair": "pap-eng"}, "French- or English-based"),
        ({"pair": "hat-eng"}, "is for English-based"),
        ({"lexifier": False}, "is for `lexifier=True`"),
        ({}, "at least 500 words"),
    ],
)
def test_refusals(change, message):
    options = {"pair": "jam-eng", "lexifier": True, "lexifier_text": write(Path("english.txt"), ["Hello."])}
    files = {
        "src_file": write(Path("a.txt"), ["wan tuu", "trii"]),
        "tgt_file": write(Path("b.txt"), ["one two", "three"]),
    }
    with pytest.raises(CreoleMTError, match=message):
        prepare(**files, **(options | change), dev_size=0, test_size=0, out="corpus")
    assert not Path("corpus").exists()


def _readings(table):
    rows = (entry.split("/") for entry in table.split())
    return {form: [Reading(lemma, kind, "".join(rest), False, 10)] for form, lemma, kind, *rest in rows}


READINGS = _readings("""
    vois/voir/VER/ind:pre:1s verrai/voir/VER/ind:fut:1s voyait/voir/VER/ind:imp:3s vu/voir/VER/par:pas
    voir/voir/VER/inf voyez/voir/VER/ind:pre:2p ai/avoir/VER/ind:pre:1s a/avoir/VER/ind:pre:3s
    est/être/VER/ind:pre:3s vais/aller/VER/ind:pre:1s chien/chien/NOM chiens/chien/NOM roi/roi/NOM
    noir/noir/ADJ noirs/noir/ADJ jamais/jamais/ADV
""")
WORDS = {"voir": "wè", "avoir": "gen", "chien": "chen", "roi": "wa", "noir": "nwa", "jamais": "janm"}
PRONOUNS = {"i": "mwen", "me": "mwen", "he": "li", "him": "li", "you": "ou", "not": "pa", "a": "yon"}


def transfer(french, english, typology, pronouns=PRONOUNS):
    pairs = [(creole, english) for english, creole in pronouns.items()] * 3
    corpus = AlignedCorpus([*pairs, ("chen an", "the dog"), ("wa a", "the king"), ("nwa a", "the black")])
    words = re.findall(r"\w+", english.lower())

    def respell(token):
        return WORDS.get(token.reading.lemma, token.text)

    return Transfer(tag(french, READINGS), words, Grammar(typology, corpus), respell, Random(0)).text()


@pytest.mark.parametrize(
    "french, english, haitian",
    [
        ("Je ne le vois pas.", "I don't see him.", "mwen pa wè li."),
        ("Il ne me voyait jamais.", "He never saw me.", "li pa te janm wè mwen."),
        ("Je l’ai vu.", "I saw him.", "mwen te wè li."),
        ("Je verrai le chien.", "I will see the dog.", "mwen pral wè chen an."),
        ("Je vais vous voir.", "I am going to see you.", "mwen pral wè ou."),
        ("Voyez-vous les chiens noirs ?", "Do you see the black dogs?", "ou wè chen nwa yo?"),
        ("Mon chien est noir.", "My dog is black.", "chen mwen nwa."),
        ("C'est le chien du roi.", "It is the dog of the king.", "se chen wa a."),
        ("Il y a un chien.", "There is a dog.", "gen yon chen."),
        ("Tom a 12,5 chiens.", "Tom has 12.5 dogs.", "Tom gen 12,5 chen."),
    ],
)
def test_french_takes_haitian_word_order(french, english, haitian):
    typology = Typology(**vars(TYPOLOGIES["hat"]) | {"perfect": "te", "future": "pral"})
    assert transfer(french, english, typology) == haitian


def test_morisien_puts_its_possessives_and_plural_first():
    pronouns = {"i": "mo", "my": "mo", "not": "pa"}
    assert (
        transfer("Je vois mes chiens.", "I see my dogs.", TYPOLOGIES["mfe"], pronouns)
        == "mo wè mo bann chen."
    )


@given(
    st.lists(
        st.sampled_from(
            [
                *READINGS,
                *["je", "ne", "le", "pas", "de", "vous", "-", "-vous", "c'", "que", "les", ",", "Tom", "ce"],
            ]
        )
    )
)
def test_transfer_takes_any_string_of_words_and_keeps_its_nouns(words):
    text = transfer(" ".join(words), "the", TYPOLOGIES["acf"])
    assert len(re.findall("(?i)chen|chien", text)) == sum(word.startswith("chien") for word in words)


def test_the_real_dictionary_gives_short_glosses(mirror):
    entries = {(one.headword, one.part_of_speech): one.glosses for one in french_resources.read_dictionary()}
    assert entries["maison", "NOM"] == ["house"] and entries["ordinateur", "NOM"][0] == "computer"
    assert entries["braver", "VER"][:3] == ["challenge", "defy", "brave"]
    assert entries["Allemagne", "NAME"] == ["Germany"] and ("Montcuq", "NAME") not in entries
