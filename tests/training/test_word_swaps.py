import signal
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import TINY, write

from creole_mt.config import TrainConfig, fit_to_corpus, load_preset
from creole_mt.data.alignment import align
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training.data.augment import Augmenter, WordSwaps
from creole_mt.training.data.dataset import make_dataset
from creole_mt.training.data.encoded import encode
from creole_mt.training.trainer import Trainer
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
SYLLABLES = [a + b for a in "bdfkl" for b in "aeio"]
NOUNS = {a + b: (b + a).replace("a", "u") + "s" for a in SYLLABLES for b in SYLLABLES}
ENTRY = "Zoulou.", "Zulu."


def sentence(first, second):
    """The nouns change places in translation."""
    return f"Se {first} an, pou {second} an.", f"The {NOUNS[second]} has the {NOUNS[first]}."


CHANCE = Random(0)
ROWS = [sentence(*CHANCE.sample(list(NOUNS), 2)) for _ in range(2_000)]
SWAPS = WordSwaps([*ROWS, ENTRY])


def test_words_are_linked_to_their_translations_across_a_change_of_order():
    sources = [CHANCE.sample(list(NOUNS)[:60], 5) for _ in range(300)]
    targets = [["the", *(NOUNS[words[place]] for place in (1, 0, 2, 4, 3))] for words in sources]
    links = align(sources, targets)
    assert all(NOUNS[sources[line][src]] == targets[line][tgt] for line, src, tgt in links)
    assert len(links) > 0.95 * 5 * 300


SENTENCES = st.lists(st.sampled_from("abcdA"), max_size=5)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), max_size=6))
def test_no_word_has_two_links(pairs):
    links = align([src for src, _ in pairs], [tgt for _, tgt in pairs])
    assert all(src < len(pairs[line][0]) and tgt < len(pairs[line][1]) for line, src, tgt in links)
    assert len({link[:2] for link in links}) == len({link[::2] for link in links}) == len(links)


def test_a_swapped_pair_is_still_a_translation_and_entries_come_in_lower_case():
    swapped = [SWAPS(row, 0.5, Random(seed)) for seed, row in enumerate(ROWS[:200])]
    meanings = NOUNS | {"zoulou": "zulu"}
    for source, target in swapped:
        _, first, _, _, second, _ = source.split()
        assert source == f"Se {first} an, pou {second} an."
        assert target == f"The {meanings[second]} has the {meanings[first]}."
    assert 0.5 < sum(row not in ROWS for row in swapped) / 200 < 0.85
    assert any("zoulou" in source for source, _ in swapped)


def test_a_word_that_comes_twice_stays():
    row = sentence("baba", "baba")
    assert SWAPS(row, 1, Random(0)) == row


def test_each_direction_swaps_by_its_own_words():
    vocabulary = Vocabulary.from_sentencepiece(train_vocabulary(count_words(sum(ROWS, ())), 400), PAIR)
    dataset, _ = make_dataset(encode({PAIR: ROWS}, vocabulary), [PAIR, PAIR.reverse], vocabulary, 99)
    assert dataset.sample_text(1, 10**9) == [row[::-1] for row in ROWS]
    assert 0 < len(dataset.sample_text(0, 10_000)) < 200
    swaps = [WordSwaps(dataset.sample_text(direction, 10**9)) for direction in (0, 1)]
    augmenter = Augmenter(vocabulary, replace(TrainConfig(), word_swaps=1), swaps)
    sides = tuple(vocabulary.encode(ROWS[0][::-1]))
    english, haitian = map(vocabulary.decode, augmenter(sides, Random(0), 1))
    assert haitian != ROWS[0][0] and (haitian, english) == sentence(*haitian.split()[1::3])


def test_a_run_swaps_by_default_and_resumes_exactly(cli, tmp_path, monkeypatch):
    (tmp_path / "corpus").mkdir()
    for code, lines in zip(PAIR, zip(*ROWS, strict=True), strict=True):
        write(tmp_path / f"corpus/train.{PAIR}.{code}", lines)

    def weights(run, *options):
        result = cli.run("train", "--data", "corpus", "--out", run, *TINY, "--max-steps", 6, *options)
        return result.status or (tmp_path / run / "best/model.safetensors").read_bytes()

    unbroken = weights("unbroken")
    assert unbroken != weights("plain", "--word-swaps", 0, "--dropout", 0.2)
    real = Trainer.train_step

    def interrupted(trainer, *arguments):
        measured = real(trainer, *arguments)
        if trainer.state.step == 3:
            signal.raise_signal(signal.SIGINT)
        return measured

    monkeypatch.setattr(Trainer, "train_step", interrupted)
    assert weights("broken") == 128 + signal.SIGINT
    assert weights("broken") == unbroken


@pytest.mark.parametrize(
    ("preset", "given", "tokens", "has_sets", "expected"),
    [
        ("laptop", {}, 500_000, False, (0.2, 0.5, 0.1)),
        ("laptop", {"word_swaps": 0}, 500_000, False, (0.3, 0, 0.1)),
        ("laptop", {}, 2_000_000, False, (0.1, 0, 0.1)),
        ("laptop", {}, 5_000_000, False, (0, 0, 0.1)),
        ("laptop", {"max_minutes": 150}, 5_000_000, False, (0.1, 0, 0.1)),
        ("laptop", {}, 500_000, True, (0.3, 0, 0)),
        ("gpu", {}, 500_000, False, (0.3, 0.5, 0.1)),
        ("paper", {}, 500_000, False, (0.1, 0, 0)),
    ],
)
def test_the_regularizers_follow_the_corpus(preset, given, tokens, has_sets, expected):
    settings = fit_to_corpus(replace(load_preset(preset), **given), tokens, has_sets)
    assert (settings.dropout, settings.word_swaps, settings.made_up_names) == expected
