"""Classifiers and settings, on toy verses whose topic is told by one word."""

import json
import random
import re
import shutil
from collections import Counter
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from toys import CUE_SYNONYMS, LEXICON

from creole_mt.tasks.taxi1500 import classifiers, distilled
from creole_mt.tasks.taxi1500.encoder import EncoderLearner
from creole_mt.tasks.taxi1500.experiment import draw_shots, examples_of, score
from creole_mt.tasks.taxi1500.folder import TOPICS, Benchmark, Verse, read_benchmark, write_benchmark
from creole_mt.tasks.taxi1500.masked_lm import mask_tokens
from creole_mt.tasks.understanding import fine_tuning
from creole_mt.tasks.understanding.pretrained import PretrainedEncoder

CUES, FILLERS = list(LEXICON)[:6], list(LEXICON)[6:]
SIZES = {"train": 120, "dev": 24, "test": 36}


def make(name, language="hat", test_cues=CUES):
    rng, words = random.Random(0), LEXICON if language == "eng" else {}

    def text(cue):
        return " ".join(words.get(word, word) for word in rng.sample([cue, *rng.sample(FILLERS, 2)], 3))

    splits = {
        split: [
            Verse(
                f"43{chapter:03}{n + 1:03}",
                TOPICS[n % 6],
                text((test_cues if split == "test" else CUES)[n % 6]),
            )
            for n in range(size)
        ]
        for chapter, (split, size) in enumerate(SIZES.items(), 1)
    }
    unlabelled = {f"ACT 1:{n}": text((CUES + CUE_SYNONYMS)[n % 12]) for n in range(240)}
    write_benchmark(Path(name), Benchmark(language, splits, unlabelled), {})
    return name


@pytest.fixture
def run(cli):
    return lambda *arguments: json.loads(cli("taxi", "run", "--json", *arguments).out)


@pytest.fixture
def english(monkeypatch):
    """A verse's vector is its topic."""
    vectors = {f"ACT 1:{n}": np.eye(6)[n % 6] - 1 / 6 for n in range(240)}
    monkeypatch.setattr(classifiers, "english_vectors", lambda device: vectors)


@given(st.lists(st.tuples(*[st.sampled_from(TOPICS)] * 3), min_size=1))
def test_scores_are_those_counted_by_hand(rows):
    gold, *guesses = map(list, zip(*rows, strict=True))
    result = score(gold, guesses)

    def f1(topic, guess):
        right = sum(a == b == topic for a, b in zip(gold, guess, strict=True))
        return 2 * right / max(1, gold.count(topic) + guess.count(topic))

    by_seed = [fmean(f1(topic, guess) for topic in {*gold, *guess}) for guess in guesses]
    assert (result["macro_f1"], result["macro_f1_sd"]) == pytest.approx((fmean(by_seed), stdev(by_seed)))
    for topic, found in result["per_class"].items():
        assert found["f1"] == pytest.approx(fmean(f1(topic, guess) for guess in guesses))


def test_shots_keep_the_topics_shares_and_differ_by_seed():
    topics = ["Sin"] * 300 + ["Faith"] * 99 + ["Grace"]
    verses = [Verse(str(n), topic, "text") for n, topic in enumerate(topics)]
    few = draw_shots(verses, 41, 1)
    assert Counter(verse.topic for verse in few) == {"Sin": 30, "Faith": 10, "Grace": 1}
    assert set(few) < set(draw_shots(verses[::-1], 100, 1)) and few != draw_shots(verses, 41, 2)


def test_ngrams_learn_in_their_own_language_only(run, cli):
    hat, eng = make("hat"), make("eng", "eng")
    assert run("--test", hat, "--classifier", "N-grams")["macro_f1"] == 1
    report = run("--test", hat, "--test", eng, "--train", eng, "--classifier", "ngrams", "--shots", 60)
    across, within = report["results"]
    assert across["macro_f1"] < 0.5 and within["macro_f1"] == 1 and within["shots"] == 60
    assert report["macro_f1"] == pytest.approx((across["macro_f1"] + 1) / 2)
    table = cli("taxi", "run", "--test", hat, "--classifier", "ngrams", "--split", "dev").out
    assert table.split("\n")[2].split() == ["hat", "120", "24", "1.000", "0.000", *["1.00"] * 6]


def test_the_distilled_classifier_learns_words_and_languages_that_have_no_labels(run, english):
    hat = make("hat", test_cues=CUE_SYNONYMS)
    assert run("--test", hat, "--classifier", "ngrams")["macro_f1"] < 0.5
    for options in ([], ["--train", make("eng", "eng")]):
        report = run("--test", hat, "--seeds", 1, *options)
        assert report["classifier"] == "distilled" and report["macro_f1"] > 0.9


def test_a_language_s_own_training_verses_are_distilled_only_in_language():
    hat, eng = (read_benchmark(Path(make(code, code)), "utf-8") for code in ("hat", "eng"))
    train, test = hat.splits["train"], hat.splits["test"]
    # The unlabelled verses' vectors are noise, so only the training verses can teach the topics.
    vectors = dict(zip(hat.unlabelled, np.random.default_rng(0).normal(0, 0.01, (240, 6)), strict=True))
    vectors |= {verse.id: np.eye(6)[TOPICS.index(verse.topic)] - 1 / 6 for verse in train}

    def f1(training):
        learner = distilled.DistilledLearner(vectors)
        learner.pretrain(training, hat)
        guesses = learner.fit(examples_of(training.splits["train"]), [], 1).predict(examples_of(test))
        return score([verse.topic for verse in test], [guesses])["macro_f1"]

    assert f1(hat) > 0.9 and f1(eng) < 0.5


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (["--train", "eng"], "do not carry across languages"),
        (["--shots", 600], "120 training verses, not 600"),
        (["--train", "filtered"], "no training verse has: Description, Faith, Grace"),
    ],
)
def test_what_would_make_a_score_mislead_gets_a_warning(cli, options, warning):
    command = ["taxi", "run", "--classifier", "ngrams", "--seeds", 1, "--test", make("hat")]
    make("eng", "eng"), Path(make("filtered"), "train.tsv").write_text("1\tSin\tpeche\n")
    assert warning in cli(*command, *options).err and "Warning" not in cli(*command).err


def test_tables_that_are_still_in_utf8_are_not_read_as_cp1252(cli):
    assert "is in UTF-8" in cli.refusal("taxi", "run", "--test", make("hat"), "--encoding", "cp1252")


def test_three_bare_tables_get_ngrams_with_a_warning(cli, english):
    make("hat")
    for name in ("taxi.json", "unlabelled.jsonl"):
        Path("hat", name).unlink()
    result = cli("taxi", "run", "--test", "hat")
    assert result.out.startswith("ngrams, in-language") and "Warning: Using the ngrams" in result.err
    assert "unlabelled.jsonl" in cli.refusal("taxi", "run", "--test", "hat", "--classifier", "distilled")


def test_english_vectors_leave_out_held_out_verses_and_are_cached(mirror, monkeypatch):
    calls = []

    def sentence_vectors(self, texts):
        calls.append(texts)
        return torch.rand(len(texts), 4).numpy()

    monkeypatch.setattr(PretrainedEncoder, "__init__", lambda *arguments: None)
    monkeypatch.setattr(PretrainedEncoder, "sentence_vectors", sentence_vectors)
    first, second = distilled.english_vectors(None), distilled.english_vectors(None)
    assert len(calls) == 1 and np.array_equal(first["JHN 1:2"], second["JHN 1:2"])
    assert len(first) > 4_700 and "62003016" in first
    assert not {"2TI 2:24", "55002024", "REV 18:7", "66018007"} & set(first)


def test_an_encoder_learns_and_keeps_its_lowest_dev_loss(cli, encoder):
    options = [
        "--test",
        make("hat"),
        "--classifier",
        encoder,
        "--learning-rate",
        3e-3,
        "--seeds",
        1,
        "--json",
    ]
    assert json.loads(cli("taxi", "run", *options, "--max-steps", 200).out)["macro_f1"] > 0.9
    # With wrong dev labels, the more that it learns, the higher their loss.
    Path("hat/dev.tsv").write_text("".join(f"{n}\tSin\t{CUES[0]}\n" for n in range(5)))
    progress = cli("taxi", "run", *options).err
    losses = {int(step): float(loss) for step, loss in re.findall(r"Step (\d+): dev loss (.*)", progress)}
    best = min(losses, key=losses.get)
    assert f"weights of step {best}." in progress and max(losses) == best + 200


def test_masking_takes_15_percent_of_the_ordinary_pieces():
    torch.manual_seed(0)
    ids = torch.randint(5, 1_000, (200, 100))
    noisy, chosen = mask_tokens(ids, ids % 2 == 0, 4, torch.arange(5, 1_000))
    assert not chosen[ids % 2 == 1].any() and torch.equal(noisy[~chosen], ids[~chosen])
    assert chosen.sum() / (ids % 2 == 0).sum() == pytest.approx(0.15, abs=0.01)
    assert (noisy == 4).sum() / chosen.sum() == pytest.approx(0.8, abs=0.03)
    assert mask_tokens(ids[:1, :1], torch.tensor([[True]]), 4, ids[0])[1].all()


@pytest.mark.parametrize("encoder", ["Bert", "XLMRoberta"], indirect=True)
def test_masked_language_training_reads_no_held_out_verse_and_reaches_the_classifier(encoder, monkeypatch):
    benchmark, starts = read_benchmark(Path(make("eng", "eng", ["unused1"] * 6)), "utf-8"), []
    monkeypatch.setattr(fine_tuning, "_train", lambda model, *rest: starts.append(model))
    pretrained = PretrainedEncoder(str(encoder), "cpu")
    for steps in (0, 30):
        learner = EncoderLearner(pretrained, mlm_steps=steps)
        learner.pretrain(benchmark, benchmark)
        learner.fit(examples_of(benchmark.splits["train"]), examples_of(benchmark.splits["dev"]), 1)
    before, after = (model.get_input_embeddings().weight for model in starts)
    moved = set(pretrained.tokenizer.convert_ids_to_tokens((before != after).any(1).nonzero()[:, 0].tolist()))
    assert {"dog", "zzq"} <= moved and "unused1" not in moved


def test_what_is_no_encoder_is_refused(cli, encoder, tmp_path):
    command = ["taxi", "run", "--test", make("hat"), "--classifier"]
    assert "Cannot load the encoder no/such" in cli.refusal(*command, "no/such")
    transformers.GPT2Config().save_pretrained("gpt")
    assert "not an encoder" in cli.refusal(*command, "gpt")
    shutil.copytree(encoder, "bare", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    assert "tokenizer" in cli.refusal(*command, "bare")
    Path("bare/custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    Path("bare/config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "custom.Own"}}')
    assert "custom code" in cli.refusal(*command, "bare") and not Path("ran").exists()


@pytest.mark.parametrize(("verses", "seen"), [([], None), (["JHN 1:1"], False), (["JHN 3:36"], True)])
def test_translate_test_refuses_a_model_that_saw_a_test_verse(cli, trained, verses, seen):
    record = shutil.copytree(trained / "best", Path("model")) / "provenance.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "verses": verses}))
    options = ["--test", make("hat"), "--train", make("eng", "eng"), "--classifier", "ngrams", "--json"]
    result = cli.run("taxi", "run", *options, "--model", "model")
    assert ("no record of verses" in result.err) == (seen is None)
    if seen:
        assert result.status and "trained on 1 of the verses to classify, such as JHN 3:36" in result.err
    else:
        assert json.loads(result.out)["macro_f1"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--shots", 861], "120 training verses"),
        (["--split", "train"], "test or dev"),
        (["--mlm-steps", 5], "is for an encoder"),
        (["--model", "run"], "needs --train"),
        (["--src", "hat"], "--model"),
        (["--train", "nowhere"], "has no train.tsv"),
        (["--train", "swapped"], "trains on hat's test verse 43003001"),
        (["--train", "twice"], "43003001 2 times"),
    ],
)
def test_mistakes(cli, options, message):
    for name in ("swapped", "twice"):
        shutil.copy(Path(make(name), "test.tsv"), Path(name, "train.tsv"))
    Path("swapped/test.tsv").write_text("1\tSin\tpeche\n")
    assert message in cli.refusal("taxi", "run", "--test", make("hat"), *options)
