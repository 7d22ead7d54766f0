from dataclasses import replace
from random import Random

from hypothesis import given
from hypothesis import strategies as st

from creole_mt.languages import Pair
from creole_mt.training.alignment import align
from creole_mt.training.encoded import encode
from creole_mt.training.examples import make_examples
from creole_mt.training.settings import Settings
from creole_mt.training.swaps import WordSwaps
from creole_mt.training.variation import Variation
from creole_mt.vocab.build import count_words, train_vocabulary
from creole_mt.vocab.vocabulary import Vocabulary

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
    vocabulary = Vocabulary.own(train_vocabulary(count_words(sum(ROWS, ())), 400), PAIR)
    examples, _ = make_examples(encode({PAIR: ROWS}, vocabulary), [PAIR, PAIR.reverse], vocabulary, 99)
    assert examples.sample_text(1, 10**9) == [row[::-1] for row in ROWS]
    assert 0 < len(examples.sample_text(0, 10_000)) < 200
    swaps = [WordSwaps(examples.sample_text(direction, 10**9)) for direction in (0, 1)]
    variation = Variation(vocabulary, replace(Settings(), word_swaps=1), swaps)
    sides = tuple(vocabulary.encode(ROWS[0][::-1]))
    english, haitian = map(vocabulary.decode, variation(sides, Random(0), 1))
    assert haitian != ROWS[0][0] and (haitian, english) == sentence(*haitian.split()[1::3])
