"""Fine-tuning against forgetting: replay, the parent as a baseline, and the warnings."""

import json
import shutil
from pathlib import Path

import pytest
from toys import LEXICON, bare_corpus, events, lines_of, snapshot, word_for_word, write

import creole_mt
from creole_mt.data import catalogue
from creole_mt.data.corpus import Corpus, Example, PreparedPair, spooled
from creole_mt.data.corpus_writer import write_corpus
from creole_mt.training import baselines
from creole_mt.training.data.encoded import open_encoded
from creole_mt.training.state import DevScores, SetScores
from creole_mt.utils.languages import Pair

PAIR = Pair("hat", "eng")
QUICK = {"batch_tokens": 300, "precision": "fp32", "word_swaps": 0, "dev_lines": 10, "max_steps": 1}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]


def new_corpus(name="new", pair="hat-eng", dev=10):
    """Other words for the parent's English ones."""
    _, english = word_for_word(120 + dev, seed=7)
    english = [f"{line} sun" for line in english]
    words = {word: creole[::-1] for creole, word in LEXICON.items()}
    creole = [" ".join(map(words.get, line.split())) for line in english]
    files = {"src_file": write(Path("a"), creole), "tgt_file": write(Path("b"), english)}
    return creole_mt.prepare(pair=pair, out=name, dev_size=dev, test_size=0, **files).path


def replayed(run="run"):
    return list(Corpus(Path(run, "replay")).examples("train", PAIR))


def size(examples):
    return sum(one.weight * len(one.src + one.tgt) for one in examples)


@pytest.fixture
def tune(cli, trained):
    new_corpus()
    command = ["train", "--data", "new", "--out", "run", *FLAGS]
    return lambda *options, init=trained, run=cli: run(*command, "--init", init, *options)


def test_replay_keeps_what_plain_fine_tuning_forgets(cli, trained):
    options = {**QUICK, "data": new_corpus(), "init": trained, "max_steps": 20}
    options |= {"learning_rate": 1e-2, "dropout": 0, "typing_noise": 0}
    kept = creole_mt.train(**options, out="runs/kept", replay_share=0.7)
    forgot = creole_mt.train(**options, out="runs/forgot", replay_share=0)
    assert (kept.config.warmup_steps, forgot.config.warmup_steps) == (20, 100)  # by the preset's tables
    assert kept.parent_scores.sets == forgot.parent_scores.sets
    before, with_replay, without = (
        {(one.name, one.direction): one.bleu for one in scores.sets}
        for scores in (kept.parent_scores, kept.dev_scores, forgot.dev_scores)
    )
    old, new = ("parent-dev", "eng-hat"), ("dev", "hat-eng")
    assert before[old] > 90 and with_replay[old] > without[old] + 20
    assert kept.dev_scores.loss < kept.parent_scores.loss
    # Only replayed text has a say in which model is kept.
    assert kept.dev_scores.bleu == pytest.approx(sum(with_replay.values()) / 4)
    assert forgot.dev_scores.bleu == pytest.approx((without[new] + without["dev", "eng-hat"]) / 2)
    assert "worse than its parent: BLEU on parent-dev fell" in forgot.warnings[0]
    said = cli("decode", stdin="chen\n").err
    assert "runs/forgot" in said and forgot.warnings[0] in said and "Translating from hat into eng." in said
    said = cli("decode", "--model", forgot.run, "--src", "eng", "--tgt", "hat", stdin="dog\n").err
    assert "worse" not in said and "Translating" not in said


def test_a_worse_model_is_never_the_best_so_far(tune, tmp_path):
    said = tune("--learning-rate", 0.2, "--warmup-steps", 1).err
    assert "Step 0: dev" in said and "worse than its parent\n" in said and "best so far" not in said
    before, after = (event["sets"][-1] for event in events(tmp_path / "run", "dev"))
    row = next(line for line in said[said.index("Before") :].split("\n") if "parent-dev eng-hat" in line)
    assert row.split()[2:8:3] == [f"{before['bleu']:.1f}", f"{after['bleu']:.1f}"]
    assert "Warning: The model is worse than its parent" in said


def test_the_replayed_text_has_its_share_its_weights_and_marks_and_no_held_out_line(tune, cli, tmp_path):
    new = Corpus(tmp_path / "new")
    dev, train = (list(new.examples(split, PAIR)) for split in ("dev", "train"))
    long = max(dev, key=lambda one: len(one.src))
    rows = [Example("", hat, eng) for hat, eng in zip(*word_for_word(400), strict=True)]
    rows[:2] = Example("", "kay", "heavy", 3.0), Example("", "dlo", "written", model_written="hat")
    rows += [Example("", "chen", dev[0].tgt.upper()), Example("", long.src[1:], "near"), train[0]]
    old = PreparedPair(PAIR.reverse, [catalogue.Source("old", "CC0", "nobody")])
    old.splits["train"] = spooled(one._replace(id="1", src=one.tgt, tgt=one.src) for one in rows)
    write_corpus(tmp_path / "old", [old])
    said = tune("--replay", "old", "--replay-share", 0.4).err
    kept = replayed()
    assert not {(one.src, one.tgt) for one in kept} & {(one.src, one.tgt) for one in rows[-3:]}
    assert "left out 1: in the new corpus already" in said and "as 40% of the training text" in said
    assert size(kept) / (size(kept) + size(train)) == pytest.approx(0.4)
    assert kept[0].weight == pytest.approx(3 * kept[1].weight) and kept[1].model_written == "hat"
    assert open_encoded(tmp_path / "run/encoded").counts == {PAIR: len(train) + len(kept)}
    assert "old" in [
        one["name"] for one in json.loads(Path("run/best/provenance.json").read_text())["sources"]
    ]
    assert "--replay differs" in tune("--replay", "new", run=cli.refusal)


def test_a_few_old_pairs_are_not_repeated_to_fill_the_share(tune, tmp_path):
    bare_corpus(tmp_path / "old", train=5)
    tune("--replay", "old")
    assert [one.weight for one in replayed()] == [1] * 5


def test_it_resumes_exactly_without_the_parent_and_its_config_reruns_it(trained, tmp_path):
    options = {**QUICK, "data": new_corpus(), "init": shutil.copytree(trained, "parent"), "max_steps": 4}
    whole = creole_mt.train(**options, out="whole")
    creole_mt.train(config="whole/config.toml", out="broken", callback=lambda progress: progress.step == 2)
    shutil.rmtree("parent")
    assert creole_mt.train(**options, out="broken").parent_scores == whole.parent_scores
    assert replayed("whole") and snapshot(tmp_path / "broken/best") == snapshot(tmp_path / "whole/best")


def test_a_second_fine_tuning_replays_both_ancestors(tune, cli, tmp_path):
    tune()
    bare_corpus(tmp_path / "third", train=20, dev=0, seed=3)
    said = cli("train", "--data", "third", "--init", "run", "--out", "again", *FLAGS).err
    assert {one.origin for one in replayed("again")} == {"a, b", "text.hat, text.eng"}
    assert "parent-dev hat-eng" in said and "parent-parent-dev eng-hat" in said
    assert "The last model is in" in said  # the parent's dev sets alone choose nothing


def test_text_that_is_not_at_hand_gets_a_warning_that_says_what_to_give(tune, trained):
    said = tune(init=shutil.copytree(trained / "best", "bare")).err
    assert "text.hat, text.eng cannot be replayed" in said and "--replay CORPUS" in said
    assert not Path("run/replay").exists()


def test_a_changed_corpus_is_not_replayed(tune):
    tune()
    for path in Path("new").glob("train.hat-eng.???"):
        write(path, lines_of(path)[::-1])
    shutil.move("run", "parent")
    assert "has changed since it trained" in tune(init="parent").err


@pytest.mark.parametrize(("pair", "options"), [("acf-eng", []), ("hat-eng", ["--preset", "paper"])])
def test_transfer_and_the_paper_preset_replay_nothing(cli, trained, tmp_path, pair, options):
    said = cli(
        "train", "--data", new_corpus(pair=pair), "--init", trained, "--out", "run", *FLAGS, *options
    ).err
    assert "eplay" not in said and list(open_encoded(tmp_path / "run/encoded").counts.values()) == [120]


def test_a_corpus_that_cannot_be_replayed_is_refused(tune, cli):
    other = new_corpus("other", "acf-eng")
    assert "has no hat-eng text; it has acf-eng" in tune("--replay", other, run=cli.refusal)
    assert "is not a corpus folder" in tune("--replay", "missing", run=cli.refusal)
    assert "--replay is for fine-tuning" in cli.refusal(
        "train", "--data", "new", "--out", "run", "--replay", other
    )


@pytest.fixture
def bible_model(trained):
    """A bare model whose provenance names two Bibles and three verses."""
    path = shutil.copytree(trained / "best", Path("bare")) / "provenance.json"
    sources = [vars(catalogue.bible(code).source) for code in PAIR]
    verses = ["GEN 1:1", "GEN 1:2", "GEN 1:3"]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sources": sources, "verses": verses}))
    return path.parent


def test_a_bare_models_verses_are_rebuilt_from_the_mirror(tune, bible_model, mirror):
    assert "cannot be replayed" not in tune(init=bible_model).err
    assert [one.id for one in replayed()] == ["GEN 1:1", "GEN 1:2", "GEN 1:3"]
    assert [one.tgt for one in replayed()] == [
        line.strip() for line in lines_of(mirror / "ebible/engwebp.txt")[:3]
    ]


def test_nothing_is_downloaded_for_replay(tune, bible_model):
    assert "ebible/hatbsa, ebible/engwebp cannot be replayed" in tune(init=bible_model).err


@pytest.mark.parametrize(
    ("own", "old", "expected"),
    [
        (15, 29.1, None),
        (15, 28.9, "parent-dev fell from 30.00 to 28.90"),
        (4.9, 35, "on dev fell"),
        (5, 30, None),
    ],
)
def test_worse_means_any_loss_on_the_new_dev_set_or_a_clear_one_on_the_old(own, old, expected):
    def scores(own, old):
        sets = SetScores("dev", "hat-eng", own, 50), SetScores("parent-dev", "hat-eng", old, 50, True)
        return DevScores((own + old) / 2, 50, 1, sets=sets)

    warning = baselines.against_parent(scores(own, old), scores(5, 30))
    assert expected in warning if expected else warning is None
