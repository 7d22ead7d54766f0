import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from safetensors.numpy import load_file
from scripted_text import ScriptedEngine, untrained_model
from toys import LEXICON, TINY, events, word_for_word, write
from typer.main import get_command

from creole_mt import CreoleMTError, distil, evaluate
from creole_mt.api.distil import _choose_directions
from creole_mt.cli.main import app
from creole_mt.config import TrainConfig, fit_to_corpus
from creole_mt.data.catalogue import PRETRAINED_CREDIT, Source
from creole_mt.data.corpus import RETRANSLATED, Corpus, Example, PreparedPair, spooled
from creole_mt.data.corpus_writer import write_corpus
from creole_mt.data.monolingual import Monolingual
from creole_mt.model.io import read_tensors, write_tensors
from creole_mt.search.options import SearchOptions
from creole_mt.tokenization.files import load_vocabulary
from creole_mt.training import distillation
from creole_mt.training.builders import build_dataset
from creole_mt.training.data.encoded import encode
from creole_mt.training.data.parallel_text import ParallelText
from creole_mt.utils.languages import Pair

HAT = Pair("hat", "eng")
OWN = Source("own", "CC0", "the user")
ROWS = [Example(f"REV 1:{n}", *row) for n, row in enumerate(zip(*word_for_word(26), strict=True), 1)]


def corpus_of(train, name="corpus", dev=ROWS[20:], **more):
    part = PreparedPair(HAT, [OWN], **more)
    part.splits |= {"train": spooled(train), "dev": spooled(dev)}
    write_corpus(Path(name), [part])
    return Corpus(Path(name))


def shouting(text, rank):
    return " ".join(LEXICON.get(word, word) for word in text.split()).upper() + " X" * rank + " Y"


def teacher_of(script=shouting, nbest=1, identity="weights"):
    return distillation.Teacher(ScriptedEngine(script), SearchOptions.choose(nbest), identity, Path("blocks"))


def distilled(corpus, teacher, directions=(HAT,), lines=()):
    texts = [("hat", Monolingual(Source("news", "CC-BY", "a paper"), list(lines), []))] if lines else []
    (part,) = distillation.distilled_corpus(corpus, texts, teacher, directions)
    return part, [one for one in part.splits["train"] if one.origin.startswith("distillation/")]


def test_what_the_teacher_is_given_and_what_is_dropped():
    train = [
        Example("1", "chen", "dog"),
        Example("1", "chen", "hound"),
        Example("2", "kat", "cat", 0.5, respelt="hat"),
        Example("3", "made up", "real", model_written="hat"),
    ]
    corpus = corpus_of(train, extra_dev={"more": [("lalin", "moon")]})
    faults = {"loop": "so so so so so", "blank": "", "recite": ROWS[20].tgt}
    teacher = teacher_of(lambda text, rank: faults.get(text, shouting(text, rank)))
    lines = ["dlo", "", "Chen!", ROWS[21].src, "lalin", *faults]
    part, made = distilled(corpus, teacher, [HAT, HAT.reverse], lines)
    assert made[:3] == [
        Example("1", "chen", "DOG Y", 1, RETRANSLATED, "eng"),
        Example("2", "kat", "KAT Y", 0.5, RETRANSLATED, "eng", "hat"),
        Example("1", "dlo", "WATER Y", 1, "distillation/news", "eng"),
    ]
    assert [(one.tgt, one.model_written, one.respelt) for one in made[3:]] == [
        (word, "hat", "") for word in ("dog", "hound", "cat", "real")
    ]
    assert part.dropped.total() == len(train) + len(lines) - 3 == 9
    assert [one[:3] for one in part.splits["dev"]] == [one[:3] for one in ROWS[20:]]
    with pytest.raises(
        CreoleMTError, match=r"None of the teacher's hat-eng.*2: the model's translation loops"
    ):
        distilled(corpus, teacher_of(lambda text, rank: "", identity="mute"))


def test_a_killed_teacher_resumes_and_another_starts_afresh(monkeypatch):
    monkeypatch.setattr(distillation, "_BLOCK_LINES", 8)
    corpus = corpus_of(ROWS[:20])

    def killed(text, rank):
        if text == ROWS[17].src:
            raise KeyboardInterrupt
        return shouting(text, rank)

    with pytest.raises(KeyboardInterrupt):
        distilled(corpus, teacher_of(killed))
    made = distilled(corpus, again := teacher_of())[1]
    assert again.engine.read == [one.src for one in ROWS[16:20]]
    max(Path("blocks").iterdir(), key=lambda path: path.stat().st_size).write_text("{")
    assert distilled(corpus, again := teacher_of())[1] == made and len(again.engine.read) == 8
    assert (
        distilled(corpus, other := teacher_of(identity="other"))[1] == made and len(other.engine.read) == 20
    )
    distilled(corpus, wider := teacher_of(nbest=2))
    assert len(wider.engine.read) == 20


def dataset_of(corpus):
    text, vocabulary = ParallelText(corpus, [HAT]), untrained_model().vocabulary
    return build_dataset(text, encode(text.train, vocabulary), vocabulary, TrainConfig())


def test_a_teachers_side_is_only_a_target_and_only_new_text_makes_a_corpus_larger(monkeypatch):
    real = corpus_of([Example("1", "chen", "dog"), Example("2", "dlo pen", "water bread")])
    for name, lines in {"again": [], "more": ["kay"]}.items():
        write_corpus(Path(name), [distilled(real, teacher_of(nbest=2), lines=lines)[0]])
    before, again, more = (dataset_of(Corpus(Path(name))) for name in ("corpus", "again", "more"))
    assert again.sample_text(0, 10**9)[2:4] == [("chen", "DOG Y"), ("chen", "DOG X Y")]
    assert again.sample_text(1, 10**9) == before.sample_text(1, 10**9) and not again.back_translated.any()
    assert (before.epoch_size, again.epoch_size, more.epoch_size) == (4, 6, 7)
    assert before.target_tokens == again.distinct_target_tokens < again.target_tokens
    assert more.distinct_target_tokens > before.target_tokens
    monkeypatch.setattr("creole_mt.training.data.parallel_text._MIN_DICTIONARY_ENTRIES", 3)
    assert not ParallelText(Corpus(Path("again")), [HAT]).has_dictionary()


def test_a_corpus_with_no_distilled_line_keeps_its_fingerprint():
    corpus = corpus_of([Example("1", "a", "b", 2, model_written="eng")], dev=[])
    as_released = b"a\n\nb\n\n" + np.array([2.0]).tobytes() + bytes([0, 1])
    assert ParallelText(corpus, [HAT]).fingerprint() == hashlib.sha256(as_released).hexdigest()


@pytest.mark.parametrize(
    ("known", "options", "pairs", "both", "taught"),
    [
        ("hat-eng eng-hat", {}, "hat-eng", True, "hat-eng eng-hat"),
        ("eng-hat", {}, "eng-hat", False, "eng-hat"),
        ("eng-hat", {"both_directions": True}, "eng-hat", True, "eng-hat"),
        ("hat-eng eng-hat", {"both_directions": False}, "hat-eng", False, "hat-eng"),
        ("hat-eng eng-hat acf-eng", {}, "acf-eng hat-eng eng-hat", False, "acf-eng hat-eng eng-hat"),
        ("hat-eng eng-hat acf-eng", {"pair": ["eng-hat"]}, "eng-hat", True, "eng-hat hat-eng"),
    ],
)
def test_the_students_directions(known, options, pairs, both, taught):
    for name in ("train.hat-eng.hat", "train.acf-eng.acf"):
        Path(name).touch()
    chosen, directions = _choose_directions(Corpus(Path()), options, lambda pair: str(pair) in known)
    assert chosen == {"pair": pairs.split(), "both_directions": both}
    assert list(map(str, directions)) == taught.split()


def test_distil_trains_resumes_and_compares(cli, trained, monkeypatch):
    corpus_of(ROWS[:20])
    teacher = shutil.copytree(trained / "best", Path("teacher"))
    parent = asdict(Source("t5", "apache-2.0", PRETRAINED_CREDIT))
    for name, fields in {"config": {"directions": ["hat-eng"]}, "provenance": {"sources": [parent]}}.items():
        path = teacher / f"{name}.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    news = write(Path("news"), ["chen dlo kay pen"])
    command = ["distil", "--teacher", teacher, "--data", "corpus", "--out", "run", *TINY, "--input", news]
    command += ["--teacher-precision", "fp32", "--precision", "fp32", "--src"]
    assert "news is in eng" in cli.refusal(*command, "eng")
    command.append("hat")

    monkeypatch.setattr("creole_mt.training.setup.fit_to_corpus", fit := Mock(wraps=fit_to_corpus))
    first = cli(*command, "--max-steps", 1)
    examples = Corpus(Path("run-corpus")).examples("train", HAT)
    targets = load_vocabulary(Path("run")).encode([one.tgt for one in examples if one.origin != RETRANSLATED])
    assert len(targets) == 21 and fit.call_args.args[1] == sum(len(ids) + 1 for ids in targets)
    assert ": 41 examples" in first.err and events(Path("run"), "start")[0]["directions"] == ["hat-eng"]
    assert "teacher †  student †" in first.out and "read the English Bible" in first.out
    assert parent in json.loads(Path("run/best/provenance.json").read_text())["sources"]

    shutil.rmtree("run-translations")
    second = cli(*command, "--max-steps", 2, "--json")
    assert "Resuming run at step 1" in second.err and not Path("run-translations").exists()
    shown = json.loads(second.out)
    (expected,) = evaluate(model=teacher, data="corpus", split="dev", precision="fp32").results
    assert shown["teacher"]["scores"]["hat-eng"]["chrf"] == expected.chrf > 50
    assert shown["teacher"]["precision"] == "fp32" and shown["student"]["sentences_per_second"] > 0
    weights = load_file("run/best/model.safetensors")
    assert shown["student"]["parameters"] == sum(one.size for one in weights.values())
    assert shown["student"]["disk_bytes"] == sum(one.stat().st_size for one in Path("run/best").iterdir())

    assert "a different search" in cli.refusal(*command, "--beam", 2)
    assert "a different teacher" in cli.refusal(*command, "--ensemble", teacher)
    tensors, _ = read_tensors(teacher / "model.safetensors")
    write_tensors(teacher / "model.safetensors", {name: one + 0.1 for name, one in tensors.items()})
    assert "a different teacher" in cli.refusal(*command)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"out": None}, "Give `out`"),
        ({"nbset": 2}, "Did you mean `nbest`"),
        ({"width": 30}, "must be a multiple"),
        ({"input": "news"}, "Give one `src`"),
        ({"src": "hat"}, "`src` describes an `input`"),
        ({"exclude": "news"}, "`exclude` needs"),
        ({"out": "corpus"}, "is not a run"),
        ({"out": "taken"}, "where the student's corpus goes"),
        ({"pair": "fra-eng"}, "has no fra-eng text"),
    ],
)
def test_mistakes_are_refused_before_anything_is_translated(trained, arguments, message):
    corpus_of(ROWS[:2]), corpus_of(ROWS[:2], "taken-corpus")
    with pytest.raises(CreoleMTError, match=message):
        distil(**{"teacher": trained, "data": "corpus", "out": "run"} | arguments)
    assert not list(Path().glob("*-translations"))


def test_all_its_options_are_in_its_help(cli):
    shown = cli("distil", "--help-all").out
    assert all(one.opts[0] in shown for one in get_command(app).commands["distil"].params)
