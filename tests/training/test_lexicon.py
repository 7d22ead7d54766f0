"""The bilingual lexicon of a model: inducing it, looking words up, training and decoding with it."""

import json
from pathlib import Path

import pytest
from toys import TINY, write

from creole_mt import CreoleMTError, Translator, prepare, train
from creole_mt.config import TrainConfig
from creole_mt.data.corpus import Corpus, Example, PreparedPair, spooled
from creole_mt.data.corpus_writer import write_corpus
from creole_mt.inference.pipeline import Engine
from creole_mt.model.io import load_model
from creole_mt.tokenization.lexicon import FILE, Lexicon, load_lexicons, merge_lexicons, save_lexicons
from creole_mt.training.builders import build_dataset, build_vocabulary
from creole_mt.training.data.augment import code_switch
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.lexicon_induction import induce_lexicons
from creole_mt.training.data.parallel_text import ParallelText
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
HAITIAN = Lexicon(
    "hat",
    {
        "ekwasyon": ["equation"],
        "selil": ["cell", "unit"],
        "fè": ["make"],
        "fe": ["fairy"],
        "wòch": ["stone"],
        "Almay": ["Germany"],
    },
    {"fè": 900, "la": 9_000, "yo": 9_000, "selil": 50},
    100,
)
THANKS = Lexicon("hat", {"mesi": ["messiah"], "mèsi": ["thanks"]}, {"mesi": 20, "mèsi": 90}, 100)
ENGLISH = Lexicon(
    "eng",
    {"cell": ["selil"], "bake": ["kwit"], "baker": ["boulanje"], "minister": ["minis"], "Mrs": ["madanm"]},
    {"the": 9_000},
    100,
)


@pytest.mark.parametrize(
    "lexicon, text, expected",
    [
        (HAITIAN, "Selil la fè ekwasyon, Almay.", "Cell la fè equation, Germany."),
        (HAITIAN, "woch yo fe ekwasion", "stone yo fè equation"),  # no accents; one letter off
        (THANKS, "Mesi anpil, mesi Mesi", "Thanks anpil, thanks Messiah"),
        (THANKS, "mesi wè", "messiah wè"),  # This writer does type accents.
        (HAITIAN, "Fè!", "Make!"),  # common, but alone
        (HAITIAN, "sele ekwasyonnis", "sele ekwasyonnis"),  # too short to guess at; too far off
        (ENGLISH, "The cells baked. Baker's cell", "The selil -s kwit -ed. Boulanje -'s selil"),
        (ENGLISH, "the Baker doesn't bakery 12 {x}", "the Baker doesn't bakery 12 {x}"),  # a name stays
        (ENGLISH, "the unbaked unit", "the not kwit -ed unit"),
        (ENGLISH, "the Minister, Mrs. Baker", "the Minis, madanm. Baker"),
    ],
)
def test_rare_words_are_replaced(lexicon, text, expected):
    assert lexicon.replace_rare_words(text) == expected


def test_training_takes_the_translation_that_the_target_has():
    assert code_switch(("Selil yo ak wòch", "The units and rocks"), HAITIAN) == "Unit yo ak wòch"
    assert code_switch(("Selil yo", "The units"), HAITIAN, factor=0.25) == "Selil yo"


def test_induction_prefers_real_text_and_never_splits_a_negation():
    rows = [
        ("Li wè chwal.", "He sees horses."),
        ("Yo gen chwal.", "They have horses."),
        ("Li gen yo.", "He has them."),
    ]
    rows += [("Yo wè li.", "They see him."), ("Pinga.", "Don't."), ("Votou.", "Vulture.")]
    examples = [Example("", *row) for row in rows * 3]
    entries = [("chwal", "steed", 0.3), ("selil", "unit", 0.1), ("selil", "cell", 0.2), ("pil", "cell", 0.1)]
    examples += [Example("", *row, respelt="hat") for row in entries]
    examples.append(Example("", "selil", "prison", 9, model_written="hat"))
    into_english, into_haitian = induce_lexicons(examples, PAIR, rare_below=100_000).values()
    assert into_english.translations["chwal"] == ["horses", "steed"]
    assert into_english.translations["selil"] == ["cell", "unit"]
    assert into_haitian.translations["cell"] == ["selil", "pil"]
    assert into_haitian.translations["vulture"] == ["votou"]
    assert into_haitian.replace_rare_words("Don't.") == "Don't." and "pinga" not in into_english.translations
    assert into_english.frequencies["li"] == int(1e6 * 9 / 42.7)
    assert not into_english.is_rare("Li") and into_english.is_rare("votou")


def test_respelt_sentences_give_the_words_that_no_list_has():
    nouns = {"papa": "dad", "chat": "cats", "chen": "dogs"}
    verbs = {"dòmi": "sleep", "kouri": "run", "manje": "eat"}
    examples = [
        Example("", f"{noun} {verb} anpil anpil", f"{nouns[noun]} {verbs[verb]} very much", respelt="hat")
        for noun in nouns
        for verb in verbs
    ]
    translations = induce_lexicons([*examples, Example("", "chyen", "dogs")], PAIR, 100)[
        PAIR.reverse
    ].translations
    assert translations["dad"] == ["papa"] and translations["dogs"] == ["chyen", "chen"]


def test_fine_tuning_takes_new_translations_only_where_they_are_sure():
    new = {
        PAIR: Lexicon("hat", {"la": ["cell"], "grenn": ["pill"], "moun": ["people"]}, {}, 100),
        PAIR.reverse: Lexicon(
            "eng", {"cell": ["la"], "bake": ["grenn"], "baker": ["moun"], "pill": ["grenn"]}, {}, 100
        ),
    }
    new[PAIR].translations["fou"], new[PAIR.reverse].translations["minister"] = ["minister"], ["fou"]
    merged = merge_lexicons(new, {PAIR: HAITIAN, PAIR.reverse: ENGLISH})[PAIR.reverse]
    assert merged.translations == {**ENGLISH.translations, "pill": ["grenn"], "minister": ["fou", "minis"]}
    assert merged.frequencies == ENGLISH.frequencies


def test_a_rare_word_without_a_translation_is_unknown():
    assert HAITIAN.unknown_words("selil woch fe la siyal, Jak p'ap") == ["siyal"]


def test_a_damaged_lexicon_is_named():
    save_lexicons({PAIR: HAITIAN}, Path())
    assert load_lexicons(Path()) == {PAIR: HAITIAN}
    record = json.loads(Path(FILE).read_text())
    record["directions"]["hat-eng"]["translations"]["selil"] = 3
    Path(FILE).write_text(json.dumps(record))
    with pytest.raises(CreoleMTError, match=FILE):
        load_lexicons(Path())


@pytest.fixture
def corpus():
    real = [Example(str(n), f"li wè {n} kay", f"he sees {n} houses") for n in range(30)]
    respelt = [Example("1", "li wè selil", "he sees a cell", respelt="hat")] * 2
    prepared = PreparedPair(PAIR, [])
    prepared.splits["train"] = spooled([*real, *respelt, Example("2", "selil", "cell", 0.1, respelt="hat")])
    write_corpus(Path("corpus"), [prepared])
    return Corpus(Path("corpus")).folder


def run(cli, corpus, out, *options):
    return cli.run("train", "--data", corpus, "--out", out, *TINY, "--rare-below", 50_000, *options)


@pytest.mark.parametrize("weight, expected", [(1, [1, 1, 0.1]), (0.5, [0.5, 0.5, 0.05]), (0, [])])
def test_respelt_targets_have_a_weight_of_their_own_and_no_tag(corpus, weight, expected):
    text, config = ParallelText(Corpus(corpus), [PAIR]), TrainConfig(respelt_targets=weight, vocab_size=300)
    vocabulary = build_vocabulary(text, None, config)
    dataset = build_dataset(text, encode(text.train, vocabulary), vocabulary, config)
    assert dataset.weights.tolist() == [1] * 32 + [0.1] + [1] * 30 + expected
    assert not dataset.back_translated.any()


def test_a_model_reads_its_lexicon_except_when_raw_and_its_child_inherits_it(cli, corpus, monkeypatch):
    run(cli, corpus, "run", "--max-steps", 1)

    read, search = [], Engine.hypotheses

    def spy(self, texts, *rest, **options):
        read.extend(texts)
        return search(self, texts, *rest, **options)

    monkeypatch.setattr(Engine, "hypotheses", spy)
    translator = Translator.load("run")
    translator.translate(["li wè selil"])
    assert read[0] == "li wè cell"
    read.clear()
    translator.translate(["li wè selil"], raw=True)
    assert "li wè cell" not in read

    exported = cli.run("export", "--model", "run", "--to", "fairseq", "--out", "exported")
    assert "lexicon" in exported.err and "lexicon" in Path("exported/README.md").read_text()

    table = write(Path("own.tsv"), ["hat\teng", "selil\tjail", "li wè chwal\the sees a horse"])
    own = prepare(pair="hat-eng", table=table, dev_size=0, test_size=0, out="own")
    train(data=own, init="run", out="child", max_steps=1)
    child = load_model(Path("child/best"))
    assert child.with_lexicon("li wè selil", PAIR) == "li wè jail"
    assert child.with_lexicon("he sees a cell", PAIR.reverse) == "he sees a selil"
    assert child.decoding.length_penalty == load_model(Path("run/best")).decoding.length_penalty == 1.5


def test_a_run_with_a_lexicon_resumes_exactly(cli, corpus):
    run(cli, corpus, "whole", "--max-steps", 4)
    options = json.loads(Path("whole/run.json").read_text())["settings"]
    options = {name: value for name, value in options.items() if value is not None}
    train(data=corpus, out="halves", callback=lambda progress: progress.step >= 2, **options)
    train(data=corpus, out="halves")
    whole, halves = (load_model(Path(name, "best")).network.state_dict() for name in ("whole", "halves"))
    assert all(whole[name].equal(halves[name]) for name in whole)
