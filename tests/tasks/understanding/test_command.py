"""`understand`, `annotate` and the recipe, on toy files."""

import csv
import hashlib
import io
import json
import random
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from toys import LEXICON, word_for_word, write

from creole_mt.data import download
from creole_mt.tasks.understanding import scoring, translate_test
from creole_mt.tasks.understanding.datasets import datasets
from creole_mt.tasks.understanding.loading import files_of
from creole_mt.tasks.understanding.tag_reader import read_tags

WORDS = list(LEXICON)


def texts(count, seed):
    rng = random.Random(seed)
    return [(rng.sample([WORDS[n % 2], *rng.sample(WORDS[2:], 3)], 4), n % 2) for n in range(count)]


def sentiment(name, count=60, seed=0):
    rows = (f"{' '.join(words)}\t{['good', 'bad'][label]}" for words, label in texts(count, seed))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write(Path(name), ["text\tlabel", *rows])


def entities(name, count=60, seed=0):
    tags = {WORDS[0]: "B-PER"}
    sentences = (
        "".join(f"{word} {tags.get(word, 'O')}\n" for word in words) for words, _ in texts(count, seed)
    )
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write(Path(name), sentences)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("creole_mt.tasks.understanding.metrics.RESAMPLES", 40)


@pytest.fixture
def understand(cli):
    return lambda *arguments: json.loads(cli("understand", "--json", *arguments).out)["scores"]


@pytest.fixture
def meanings(monkeypatch):
    """A sentence encoder that knows the toy language."""
    english = list(LEXICON.values())

    def embed(lines):
        words = [[LEXICON.get(word, word) for word in line.lower().rstrip(".").split()] for line in lines]
        return np.array([[line.count(word) for word in english] for line in words], float)

    for module in ("matching", "relations"):
        monkeypatch.setattr(
            f"creole_mt.tasks.understanding.fast.{module}.sentence_encoder", lambda device: embed
        )


def test_a_tagger_is_saved_without_pickle_and_tags_plain_text(cli, understand):
    files = ["--train", entities("a.txt"), "--test", entities("b.txt", 20, 1)]
    (row,) = understand("--task", "NER", *files, "--save", "m")
    assert (row["score"], row["metric"], row["interval"]) == (100, "span F1", [100, 100])
    assert {file.suffix for file in Path("m").iterdir()} == {".json", ".safetensors"}
    tagged = cli("annotate", "--model", "m", stdin=f"{WORDS[3]} {WORDS[0]}, 3.5\n\n@\n").out
    assert tagged == f"{WORDS[3]}\tO\n{WORDS[0]}\tB-PER\n,\tO\n3.5\tO\n\n\n'@\tO\n\n"
    words = ["Ọ̀yọ́", "🇳🇬", "👨‍👩‍👧", "https://a.ng/b", "12/05/2024", "U.S.A.", "#EndSARS", "!"]
    assert cli("annotate", "--model", "m", stdin=" ".join(words)).out.split()[::2] == words
    assert "name it .tsv" in cli.refusal("annotate", "--model", "m", "--output", "a.xlsx")
    Path("m/weights.safetensors").write_bytes(b"0" * 100)
    assert "damaged" in cli.refusal("annotate", "--model", "m")


def test_a_tagger_splits_the_clitics_that_its_training_set_does(cli):
    sentence = """do VERB\nn't PART\ngo VERB\nTan's NOUN\n" PUNCT\n"""
    cli("understand", "--task", "pos", "--train", write(Path("a.txt"), [sentence] * 5), "--save", "m")
    tagged = cli("annotate", "--model", "m", stdin="""don’t go Tan's "\ndo n't go\n""").out
    rows = list(csv.reader(io.StringIO(tagged), delimiter="\t"))
    assert [row[0] for row in rows if row] == ["do", "n’t", "go", "Tan's", '"', "do", "n't", "go"]
    assert [row[1] for row in rows[:5]] == ["VERB", "PART", "VERB", "NOUN", "PUNCT"]
    # A user may correct the output, and train on it.
    Path("b.tsv").write_text(tagged, "utf-8")
    assert read_tags(Path("b.tsv"), "utf-8")[0].texts[-1] == '"'


def test_a_tagger_of_format_1_opens(cli):
    def record(name, kind, **fields):
        Path("m", name).write_text(json.dumps({"format": f"creole-mt {kind}", "format_version": 1, **fields}))

    Path("m").mkdir()
    weights = safetensors.numpy.save({"weights": np.eye(2) * [1, 2], "transitions": np.zeros((2, 2))})
    Path("m/weights.safetensors").write_bytes(weights)
    record("features.json", "features", labels=["O", "B-LOC"], features=["bias", "word 0 lagos"])
    digests = {"weights.safetensors": hashlib.sha256(weights).hexdigest()}
    record(
        "annotator.json", "annotator", task="ner", method="fast", trained_on={}, relations={}, sha256=digests
    )
    assert cli("annotate", "--model", "m", stdin="for Lagos").out == "for\tO\nLagos\tB-LOC\n\n"


@pytest.mark.parametrize("method", ["fast", "encoder"])
def test_a_saved_classifier_gives_a_line_for_each_line(cli, encoder, method):
    options = ["--encoder", encoder, "--learning-rate", 3e-3, "--max-steps", 40] * (method == "encoder")
    cli("understand", "--task", "sentiment", "--train", sentiment("a.tsv"), "--save", "m", *options)
    lines = [" ".join([word, *WORDS[4:7]]) for word in WORDS[:2]]
    cli(
        "annotate",
        "--model",
        "m",
        "--input",
        write(Path("in.txt"), [lines[0], "", lines[1]]),
        "--output",
        "out.tsv",
    )
    assert Path("out.tsv").read_text() == f"good\t{lines[0]}\n\nbad\t{lines[1]}\n"
    assert {file.suffix for file in Path("m").iterdir()} <= {".json", ".safetensors", ".txt"}


def test_sentiment_is_also_scored_without_the_texts_that_are_in_training(understand):
    train = sentiment("a.tsv")
    seen = train.read_text().upper().splitlines()[1:4]
    test = write(Path("b.tsv"), ["text\tlabel", *seen, f"{WORDS[0]} zz\tbad"])
    whole, unseen = understand("--task", "sentiment", "--train", train, "--test", test)
    assert [(row["examples"], row["score"]) for row in (whole, unseen)] == [(4, 75), (1, 0)]


def test_inference_learns_from_what_the_hypothesis_adds(cli, understand):
    for name, seed in (("a.csv", 0), ("b.csv", 1)):
        rows = (
            f"{' '.join(words)},{' '.join(words[:2])}{' pa' * label},{['entailment', 'contradiction'][label]}"
            for words, label in texts(40, seed)
        )
        write(Path(name), ["premise,hypothesis,label", *rows])
    assert (
        understand("--task", "nli", "--train", "a.csv", "--test", "b.csv", "--save", "m")[0]["score"] == 100
    )
    new = write(Path("c.csv"), ["Premise,Hypothesis", "chen dlo,chen pa"])
    assert cli("annotate", "--model", "m", "--input", new).out == "contradiction\tchen dlo\tchen pa\n"


def test_relations_keep_to_their_candidates_and_can_be_saved(cli, understand, meanings):
    rows = [
        f"{a} {verb} {b},{a},{b},{verb}" for a in WORDS[:4] for b in WORDS[4:7] for verb in ("renmen", "rayi")
    ]
    train, test = (
        write(Path(f"{n}.csv"), ["sentence,subject,object,relation", *one])
        for n, one in enumerate((rows[6:], rows[:6]))
    )
    assert (
        understand("--task", "relations", "--train", train, "--test", test, "--save", "m")[0]["score"] == 100
    )
    assert cli("annotate", "--model", "m", "--input", test).out.split("\n")[1].startswith("rayi\t")


def test_reading_comprehension_fitted_on_english_beats_the_sliding_window_on_dev(mirror, understand):
    (row,) = understand("--task", "mctest", "--split", "dev")
    assert row["score"] > row["baseline"] + 5 and row["chance"] == 25 and row["examples"] == 240


def test_matching_by_meaning_and_by_a_translation_model(understand, meanings, trained):
    pairs = {
        tuple(sorted(a.lower().rstrip(".").split())): f"{a}\t{b}"
        for a, b in zip(*word_for_word(30), strict=True)
    }
    test = write(Path("a.tsv"), ["source\ttarget", *pairs.values()])
    fast, translated = understand(
        "--task", "matching", "--test", test, "--method", "fast", "--model", trained
    )
    assert fast["score"] > 80 > 40 > fast["baseline"] and translated["score"] > 90


def test_translate_test_shows_the_english_model_only_english(understand, trained, monkeypatch):
    prompts = []

    def choose(prompt, options):
        prompts.append(prompt)
        return options.index("good" if LEXICON[WORDS[0]] in prompt.lower() else "bad")

    english = SimpleNamespace(shortened=str, choose=choose)
    monkeypatch.setattr(translate_test, "EnglishModel", lambda name, device: english)
    (row,) = understand("--task", "sentiment", "--test", sentiment("a.tsv", 20), "--model", trained)
    assert row["score"] >= 90 and len(prompts) == 20 and not any(WORDS[0] in prompt for prompt in prompts)


def test_the_english_model_takes_the_option_with_the_lowest_total_loss(encoder, monkeypatch):
    monkeypatch.setattr("creole_mt.tasks.understanding.pretrained.has_native_bf16", lambda device: False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    shape = {
        "d_model": 16,
        "d_ff": 16,
        "d_kv": 8,
        "num_layers": 1,
        "num_heads": 2,
        "decoder_start_token_id": 1,
    }
    torch.manual_seed(0)
    model = transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=len(tokenizer), **shape)
    ).eval()
    model.save_pretrained("t5"), tokenizer.save_pretrained("t5")
    english, rng = translate_test.EnglishModel("t5", "cpu"), random.Random(0)
    for _ in range(8):
        options = [" ".join(rng.sample(WORDS, rng.randint(1, 2))) for _ in range(4)]
        source = torch.tensor(
            [tokenizer("chen\nOPTIONS:" + "".join(f"\n- {one}" for one in options)).input_ids]
        )
        targets = [torch.tensor([tokenizer(one).input_ids]) for one in options]
        losses = [model(source, labels=one).loss.item() * one.numel() for one in targets]
        assert english.choose("chen", options) == np.argmin(losses)


def test_a_folder_holds_upstream_s_files_in_any_layout(cli, understand):
    for n, split in enumerate(("train", "dev", "test")):
        entities(f"clone/MasakhaNER2.0/data/pcm/{split}.txt", 20, n)
        entities(f"clone/ht-{split}.txt", 20, n)
        entities(f"flat/{split}.txt", 20, n)
    rows = understand("--task", "ner", "--folder", "clone")
    assert [(row["dataset"], row["published"]) for row in rows] == [
        ("masakhaner2", None),
        ("wikiann-hat", None),
    ]
    assert "could be" in cli.refusal("understand", "--task", "ner", "--folder", "flat")
    Path("flat/test.txt").write_text("a O\nb\n")
    command = ["understand", "--task", "ner", "--folder", "flat", "--dataset", "masakhaner1"]
    assert "flat/test.txt, line 2" in cli.refusal(*command)


def test_upstream_s_own_file_is_known_by_its_checksum(mirror, understand, meanings):
    Path("mine").mkdir(), shutil.copy(mirror / "understanding/tatoeba/gcf-eng.tsv", "mine")
    (row,) = understand("--task", "all", "--folder", "mine")
    assert (row["examples"], row["published"], row["published_by"]) == (102, 12.8, "mBERT")


def test_an_unclear_licence_is_said_before_any_download(cli, monkeypatch, capsys):
    said = []

    def unreachable(file, path):
        said.append(capsys.readouterr().err)
        raise download.NotDownloaded(f"Could not download {file.url}.")

    monkeypatch.setattr(download, "_download", unreachable)
    assert "--folder" in cli.refusal("understand", "--task", "nli")
    assert "licence of jampatoisnli" in said[0] and "unclear" in said[0]
    assert (
        "licence is unclear" in cli.refusal("understand", "--task", "nli", "--open-only") and len(said) == 1
    )


def test_every_file_has_a_pinned_address_and_a_checksum():
    files = {one.remote(file) for one in datasets() for file in files_of(one)}
    assert [file.name for file in files if not file.expected] == [
        "understanding/pos-naija/pcm_nsc-ud-train.conllu"
    ]
    assert all(len(file.url.split("/")[5]) == 40 for file in files)


def test_the_recipe_resumes_and_keeps_names_as_text(recipe, one_process, monkeypatch):
    for n, split in enumerate(("train", "dev", "test")):
        sentiment(f"in/oyewusi_{split}.tsv", 20, n)
    first = recipe("recipes/creoleval/run.toml", "--folder", "in").out
    assert "naija-vader" in first and "naija-vader" in Path("runs/creoleval/report.html").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "score_tests", None)
        assert recipe("recipes/creoleval/run.toml", "--folder", "in").out == first
    sentiment("in/oyewusi_test.tsv", 8, 5)
    assert recipe("recipes/creoleval/run.toml", "--folder", "in").out != first
    recipe(
        "recipes/creoleval/run.toml",
        "sentiment",
        "--train",
        "in/oyewusi_dev.tsv",
        "--test",
        sentiment("<b>.tsv"),
    )
    assert "&lt;b&gt;" in Path("runs/creoleval/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--task sentimant", "Did you mean `sentiment`"),
        ("--task pos --lang hat", "pos has cpe, pcm"),
        ("--task ner --dataset afrisenti", "of --task sentiment"),
        ("--task pos --epochs 2", "is for an --encoder"),
        ("--task pos --method translate-test", "give --model"),
        ("--task sentiment --test a.tsv", "give --train"),
        ("--task sentiment --train a.tsv", "Give --test"),
        ("--task sentiment --train one.tsv --test a.tsv", "one label alone"),
        ("--task sentiment --train a.tsv --test a.tsv --folder .", "cannot go with your own files"),
        ("--task sentiment --train a.tsv --save a.tsv", "Choose another --save"),
        ("--task matching --test a.tsv --save m", "fit nothing"),
        ("--task ner --folder .", "does not hold"),
        ("--task topics", "taxi project"),
    ],
)
def test_mistakes(cli, options, message):
    sentiment("a.tsv"), sentiment("one.tsv", 1)
    assert message in cli.refusal("understand", *options.split())
