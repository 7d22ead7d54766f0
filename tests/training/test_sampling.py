"""The batch sampler, several pairs, weights and back-translation."""

import json
import math
from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import TINY, bare_corpus, changed, events, lines_of, snapshot, word_for_word, write

from creole_mt.config import TrainConfig
from creole_mt.data.corpus import Corpus
from creole_mt.data.monolingual import read_open
from creole_mt.model.transformer import PackedSequences
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.training.data.dataset import LineMetadata, make_dataset, with_reverses
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.sampler import (
    BACK_TRANSLATION_TAG,
    BatchSampler,
    shuffled_epoch,
    systematic_sample,
)
from creole_mt.utils.languages import Pair

HAT, ACF = Pair("hat", "eng"), Pair("acf", "eng")
ROWS = list(zip(*word_for_word(400), strict=True))
VOCABULARY = Vocabulary.from_sentencepiece(
    train_vocabulary(count_words(map(" ".join, ROWS)), 310), ["hat", "eng", "acf"]
)


@given(st.integers(40, 600), st.integers(0, 99))
def test_an_epoch_has_every_pair_once_each_way_within_the_token_budget(budget, seed):
    dataset, _ = make_dataset(encode({HAT: ROWS[:60]}, VOCABULARY), with_reverses([HAT]), VOCABULARY, 38)
    seen = Counter()
    for batch in BatchSampler(dataset, TrainConfig(batch_tokens=budget, seed=seed)).first_epoch():
        sides = [PackedSequences(*side[:3]) for side in batch]
        assert max((side.segment_ids > 0).sum() for side in sides) <= budget
        for number in range(1, int(sides[0].segment_ids.max()) + 1):
            src, tgt = (side.tokens[side.segment_ids == number].tolist() for side in sides)
            seen[src[0], VOCABULARY.decode(src[1:]), tgt[1], VOCABULARY.decode(tgt[2:])] += 1
    hat, eng = VOCABULARY.tag("hat"), VOCABULARY.tag("eng")
    forward = [(hat, src, eng, tgt) for src, tgt in ROWS[:60]]
    assert seen == Counter(forward + [(*row[2:], *row[:2]) for row in forward])


@given(st.lists(st.integers(1, 40), min_size=1, max_size=30), st.integers(0, 99))
def test_each_line_is_shown_as_often_as_its_rate_rounded(tenths, seed):
    rates = np.array([*tenths, 10 - sum(tenths) % 10]) / 10
    shown = Counter(
        systematic_sample(np.arange(len(rates)), rates, round(rates.sum()), np.random.default_rng(seed))
    )
    assert all(math.floor(rate) <= shown[line] <= math.ceil(rate) for line, rate in enumerate(rates))


def test_light_lines_take_turns():
    rates, rng = np.array([0.1, 0.4, 0.5, 1]), np.random.default_rng(0)
    shown = np.concatenate([systematic_sample(np.arange(4), rates, 2, rng) for _ in range(2_000)])
    assert np.bincount(shown) / 2_000 == pytest.approx(rates, abs=0.03)


@pytest.mark.parametrize(("temperature", "ratio"), [(1, 16), (2, 4), (4, 2), (1e9, 1)])
def test_shares_go_as_a_root_of_the_sizes(temperature, ratio):
    encoded = encode({HAT: ROWS[:25] * 16, ACF: ROWS[:25]}, VOCABULARY)
    dataset = make_dataset(encoded, [HAT, ACF], VOCABULARY, 60)[0].at_temperature(temperature)
    counts = np.bincount(dataset.direction_ids[shuffled_epoch(dataset, np.random.default_rng(0))])
    assert counts.sum() == 425 and counts[0] / counts[1] == pytest.approx(ratio, rel=0.1)


def test_model_written_text_is_a_tagged_source_and_never_a_target():
    metadata = {HAT: LineMetadata(np.array([2.0, 1, 1]), np.array([[0, 0], [0, 1], [1, 0]], bool))}
    encoded = encode({HAT: ROWS[:3]}, VOCABULARY)
    dataset, _ = make_dataset(encoded, with_reverses([HAT]), VOCABULARY, 60, metadata=metadata)
    shown = Counter(
        (source[1] == BACK_TRANSLATION_TAG, VOCABULARY.decode(source[1:]), VOCABULARY.decode(target[2:]))
        for source, target in BatchSampler(dataset, TrainConfig()).token_pairs(
            shuffled_epoch(dataset, np.random.default_rng(0)), Random(0)
        )
    )
    real, to_hat, to_eng = ROWS[:3]
    assert shown == {(False, *real): 2, (False, *real[::-1]): 2, (True, *to_hat[::-1]): 1, (True, *to_eng): 1}


@pytest.fixture
def two_pairs(tmp_path):
    folder = bare_corpus(tmp_path / "corpus")
    for code, lines in zip(ACF, zip(*ROWS[:10], strict=True), strict=True):
        write(folder / f"train.acf-eng.{code}", lines)
    write(folder / "dev.acf", lines_of(folder / "dev.hat"))
    return ["train", "--data", folder, "--out", "run", *TINY, "--max-steps", 2]


def test_all_pairs_train_while_one_direction_validates(cli, tmp_path, two_pairs):
    cli(*two_pairs, "--pair", "eng-hat", "--pair", "ALL", "--pair-temperature", 5, "--dev-pair", "hat-eng")
    assert events(tmp_path / "run", "start")[0]["directions"] == ["eng-hat", "acf-eng", "hat-eng", "eng-acf"]
    options = ["--data", "corpus", "--split", "dev", "--pair", "hat-eng", "--beam", 1, "--precision", "fp32"]
    (result,) = json.loads(cli("evaluate", "--model", "run", *options, "--raw", "--json").out)["results"]
    assert events(tmp_path / "run", "dev")[-1]["chrf"] == pytest.approx(result["chrf"], abs=0.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dev-pair", "acf-eng"], "Those that do: hat-eng, eng-hat"),
        (["--dev-pair", "eng-hat", "--one-direction"], "Those that do: hat-eng."),
        (["--pair-temperature", 2], "one --pair"),
        (["--r-drop", 5, "--dropout", 0], "--dropout 0"),
    ],
)
def test_options_with_no_effect_are_refused(cli, two_pairs, options, cause):
    assert cause in cli.refusal(*two_pairs, "--pair", "hat-eng", *options)


def test_a_run_does_not_resume_with_other_weights(cli, two_pairs):
    for name, weight in (("light", 0.5), ("heavy", 2)):
        cli(
            "prepare",
            "--pair",
            "hat-eng",
            "--corpus",
            "corpus",
            "--weight",
            f"corpus={weight}",
            "--out",
            name,
        )
    assert ": 120 examples" in cli(*changed(two_pairs, "--data", "light")).err
    assert "another corpus" in cli.refusal(*changed(two_pairs, "--data", "heavy"))


def test_back_translation_adds_new_lines_and_counts_the_rest(cli, trained, tmp_path):
    source = Corpus(trained.parent / "corpus")
    new = {"chen chen dlo": "dog", "kay pen kay": "house"}
    known = [source.read(split, HAT)[0][0] for split in ("train", "dev", "test")]
    text = write(tmp_path / "text", [*new, "", "Chen chen dlo!", *known, "pen pen ble"])
    command = ["backtranslate", "--model", trained, "--data", source.folder, "--input", text, "--src", "ht"]
    before = snapshot(source.folder)
    cli(*command, "--exclude", write(tmp_path / "mine", ["pen pen ble"]), "--out", "more")
    more = Corpus(tmp_path / "more")
    added = [one for one in more.examples("train", HAT) if one.model_written == "eng"]
    assert [one.src for one in added] == list(new) and all(new[one.src] in one.tgt for one in added)
    entry = json.loads((tmp_path / "more/manifest.json").read_text())["pairs"]["hat-eng"]
    assert sorted(entry["dropped"].values()) == [1, 2, 3] and "model-written" in entry["sources"][1]["credit"]
    assert more.read("test", HAT) == source.read("test", HAT) and snapshot(source.folder) == before

    train = ["train", "--data", "more", *TINY, "--max-steps", 1, "--dev-lines", 2]
    assert f": {2 * len(source.read('train', HAT)[0]) + 2:,} examples" in cli(*train, "--out", "both").err
    assert "Skipping 2 back-translated" in cli(*train, "--out", "one", "--one-direction").err
    assert "exists already" in cli.refusal(*command, "--out", "more")
    assert "--src" in cli.refusal(*command[:-2], "--out", "other")


@pytest.mark.parametrize(("name", "lines", "shared"), [("mit-haiti", 8_281, 5), ("kreolmorisien", 45_364, 0)])
def test_open_monolingual_text_comes_with_the_test_lines_to_remove(mirror, name, lines, shared):
    text = read_open(name)
    assert len(text.lines) == lines and len(text.held_out) >= 6_000
    assert len(set(text.lines) & set(text.held_out)) >= shared
