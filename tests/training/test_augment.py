from dataclasses import replace
from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from creole_mt.config import TrainConfig
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.vocabulary import PAD, Vocabulary
from creole_mt.training.data.augment import Augmenter, add_typing_noise, shared_names
from creole_mt.training.data.dataset import make_dataset
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.sampler import BatchSampler
from creole_mt.training.distributed import ProcessGroup
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
ROW = "Lè sa a, Pòl al Jerizalèm ak 12 zanmi Pòl.", "Then Paul went to Jerusalem with 12 of Paul’s friends."
VOCABULARY = Vocabulary.from_sentencepiece(train_vocabulary(count_words(ROW), 340), PAIR)
SIDES = tuple(VOCABULARY.encode(ROW))


def varied(seed, sides=SIDES, **settings):
    return Augmenter(VOCABULARY, replace(TrainConfig(), **settings))(sides, Random(seed))


@pytest.mark.parametrize(
    ("source", "target", "shared"),
    [
        (*ROW, {"Pòl": "Paul", "Jerizalèm": "Jerusalem", "12": "12"}),
        ("Men li ale.", "Then he left.", {}),
        ("Li wè Jak ak Jan.", "He saw John and James.", {"Jak": "James", "Jan": "John"}),
        ("Li gen 12,5 an.", "He is 125.", {}),
    ],
)
def test_names_are_matched_by_spelling_and_numbers_exactly(source, target, shared):
    assert shared_names(source, target) == shared


@given(st.integers(0, 999))
def test_a_made_up_name_stands_for_the_old_one_on_both_sides(seed):
    source, target = map(VOCABULARY.decode, varied(seed, made_up_names=1))
    _, _, _, paul, _, city, _, number, *_ = source.split()
    assert source == f"Lè sa a, {paul} al {city} ak {number} zanmi {paul}."
    assert target == f"Then {paul} went to {city} with {number} of {paul}’s friends."
    assert paul != "Pòl" and number[0].isdigit()


@given(st.text("Paul went Jerizalèm <0x41>é", max_size=30), st.integers(0, 99))
def test_other_pieces_spell_the_same_text(text, seed):
    sides = tuple(VOCABULARY.encode([" ".join(text.split())] * 2))
    found = varied(seed, sides, subword_dropout=0.5)
    assert list(map(VOCABULARY.decode, found)) == list(map(VOCABULARY.decode, sides))


def test_pieces_come_apart_but_never_past_the_models_positions():
    longest = max(map(len, SIDES))
    assert len(varied(0, subword_dropout=0.9)[1]) > longest
    assert varied(0, subword_dropout=0.9, max_length=longest) == SIDES


def test_typing_noise_covers_how_people_type_and_keeps_the_targets_spelling():
    row = "Pòl pa ka fè l’ jodi a.", "Paul can’t do it today."
    drawn = {add_typing_noise(row, Random(seed)) for seed in range(3_000)}
    assert ("pol pa ka fe l' jodi a", row[1][:-1]) in drawn and ("PÒL PA KA FÈ L' JODI A.", row[1]) in drawn
    for source, target in drawn:
        assert (
            "".join(filter(str.isalpha, source.lower())).translate({242: "o", 232: "e"}) == "polpakafeljodia"
        )
        assert row[1][:-1] in target and ("." in source) == ("." in target)
        assert ("•" in source) == ("•" in target)


def test_typing_noise_leaves_the_marks_of_other_scripts():
    assert all("が" in add_typing_noise(("が", "x"), Random(seed))[0] for seed in range(20))


def test_typing_noise_reaches_its_share_of_the_pairs():
    changed = sum(varied(seed, typing_noise=0.3) != SIDES for seed in range(500))
    assert 100 < changed < 170


def test_two_processes_vary_an_update_as_one_does():
    dataset, _ = make_dataset(encode({PAIR: [ROW] * 20}, VOCABULARY), [PAIR], VOCABULARY, 99)
    config = TrainConfig(batch_tokens=200, subword_dropout=0.3, made_up_names=0.5)

    def labels(rank, size):
        group = ProcessGroup(torch.device("cpu"), rank, size)
        step = BatchSampler(dataset, config, 0, Augmenter(VOCABULARY, config), group).next_step()
        wanted = step.micro_batches[0].target[3]
        return step.target_tokens, wanted[wanted != PAD].tolist()

    (count, whole), first, second = labels(0, 1), labels(0, 2), labels(1, 2)
    assert count == first[0] == second[0] == len(whole) and sorted(first[1] + second[1]) == sorted(whole)
