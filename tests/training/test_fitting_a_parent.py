"""New pieces, fewer layers, parameter scaling, and what is said of time and memory."""

import itertools
import re
from collections import Counter

import pytest
import torch
import transformers as hf
from foreign import SRC, TGT, make
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import LEXICON, bare_corpus, events, lines_of, write

from creole_mt import Translator, export
from creole_mt.config import TrainConfig
from creole_mt.interop import from_transformers
from creole_mt.interop.opening import open_model
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import Transformer
from creole_mt.tokenization.adapting import learn_merges
from creole_mt.tokenization.tokenizers import HuggingFaceTokenizer
from creole_mt.training import estimate
from creole_mt.training.optim import Optimizers

UNCHANGED = ["--max-steps", 1, "--learning-rate", 1e-12]
NEW_WORDS = "chenchat tèchen"


@pytest.fixture
def fine_tune(cli, tmp_path):
    corpus = bare_corpus(tmp_path / "corpus")
    write(
        corpus / "train.hat-eng.hat", [f"{one} {NEW_WORDS}" for one in lines_of(corpus / "train.hat-eng.hat")]
    )
    command = ["train", "--data", corpus, "--init", "parent", "--batch-tokens", 200, "--dev-lines", 2]
    return lambda *options, run=cli: run(*command, "--device", "cpu", "--out", "run", *options)


def pieces(vocabulary, text, target=False):
    return [vocabulary.pieces[index] for index in vocabulary.encode([text], target)[0]]


@pytest.mark.parametrize("kind", ["t5", "byt5", "mbart-saved-again", "nllb", "marian"])
def test_new_pieces_start_from_their_parts_and_leave_english_alone(fine_tune, tmp_path, kind):
    make(kind, tmp_path / "parent")
    said = fine_tune("--new-pieces", 40, "--aligned-embeddings", "--precision", "fp32", *UNCHANGED).err
    assert "pieces: a word takes" in said and "is not aligned" in said
    old, new = open_model("parent"), open_model("run")
    before, after = (pieces(one.vocabulary, " chenchat") for one in (old, new))
    assert len(after) < len(before) and "".join(after) == "".join(before)
    assert all(pieces(old.vocabulary, line, True) == pieces(new.vocabulary, line, True) for line in TGT)
    for piece in after:
        count = next(n for n in range(1, 20) if "".join(before[:n]) == piece)
        parts, before = [old.vocabulary.ids[one] for one in before[:count]], before[count:]
        found = new.network.embed_source(torch.tensor(new.vocabulary.ids[piece]))
        torch.testing.assert_close(found, old.network.embed_source(torch.tensor(parts)).mean(dim=0))
    if kind != "marian":
        export(model="run", to="transformers", out="exported")
        stock, line = hf.AutoTokenizer.from_pretrained("exported"), f"{SRC[0]} {NEW_WORDS}"
        assert stock.tokenize(line) == pieces(new.vocabulary, line)


@pytest.mark.parametrize(("kind", "aligns"), [("mt5", True), ("madlad", False)])
def test_a_new_languages_words_start_from_their_translations(fine_tune, tmp_path, kind, aligns):
    """MADLAD has a tag for Haitian, so it knows those words already."""
    make(kind, tmp_path / "parent")
    fine_tune("--precision", "fp32", *UNCHANGED)
    old, new = open_model("parent"), open_model("run")
    before, after = (one.network.source_embedding.weight for one in (old, new))
    nearest = {}
    for word, translation in LEXICON.items():
        if len(ids := new.vocabulary.encode([word])[0]) == 1:
            piece = old.vocabulary.tokens[torch.cosine_similarity(after[ids], before).argmax()]
            nearest[word] = piece in pieces(old.vocabulary, translation) and word != translation
    assert len(nearest) >= 8
    assert sum(nearest.values()) >= 0.8 * len(nearest) if aligns else not any(nearest.values())
    english = {piece for line in TGT for piece in pieces(old.vocabulary, line)}
    torch.testing.assert_close(
        *(
            table[[one.vocabulary.ids[piece] for piece in english]]
            for table, one in ((before, old), (after, new))
        )
    )


@settings(max_examples=20)
@given(st.dictionaries(st.text("abc", min_size=1, max_size=6), st.integers(-20, 40), min_size=1))
def test_each_merge_is_a_commonest_pair_of_the_tokenizer_so_far(counts):
    tokenizer = HuggingFaceTokenizer.of_bytes()
    merges = learn_merges(tokenizer, counts, 3)
    for done, merge in enumerate(merges):
        so_far, totals = tokenizer.with_merges(merges[:done]), Counter()
        for word, ids in zip(counts, so_far.encode([f" {word}" for word in counts]), strict=True):
            for left, right in itertools.pairwise(ids):
                totals[so_far.pieces[left], so_far.pieces[right]] += counts[word]
        assert (
            totals[merge] == max(n for pair, n in totals.items() if "".join(pair) not in so_far.pieces) >= 5
        )


def test_t5_learns_both_directions_with_fewer_layers_and_resumes(fine_tune, cli, tmp_path):
    make("mt5", tmp_path / "parent")
    assert "give fewer" in fine_tune("--encoder-layers", 4, run=cli.refusal)
    assert "overflows" in fine_tune("--precision", "fp16", run=cli.refusal)
    options = ["--encoder-layers", 2, "--both-directions", "--learning-rate", 0.05, "--warmup-steps", 1]
    said = fine_tune(*options, "--precision", "fp32", "--max-steps", 12, "--validate-every", 6).err
    assert "t5-tagged" in said
    step = float(re.search(r"from 12 steps: ([\d.]+) s a step", said)[1])
    assert 0 < 6 * step <= events(tmp_path / "run", "stop")[0]["seconds"]
    cli("train", "--data", "corpus", "--out", "run", "--max-steps", 13, "--precision", "fp32")
    _, first, *_, last = events(tmp_path / "run", "dev")
    assert last["loss"] < first["loss"]
    assert Translator.load("run").translate(["the dog"], "eng", "hat", max_length=3, raw=True)[0]


def test_the_layers_that_stay_are_the_first_and_the_last(fine_tune, tmp_path):
    make("t5", tmp_path / "parent")
    fine_tune("--encoder-layers", 2, "--decoder-layers", 1, "--precision", "fp32", *UNCHANGED)
    old, new = (open_model(name).network for name in ("parent", "run"))
    kept = [old.encoder.layers[0], old.encoder.layers[2], old.decoder.layers[0]]
    for expected, found in zip(kept, [*new.encoder.layers, *new.decoder.layers], strict=True):
        torch.testing.assert_close(found.state_dict(), expected.state_dict())


def test_lora_keeps_a_large_parents_layers_in_bf16(fine_tune, tmp_path, monkeypatch):
    make("madlad", tmp_path / "parent")
    monkeypatch.setattr(from_transformers, "_LARGE_MODEL", 1_000)
    fine_tune("--lora-rank", 2, "--trim", "--precision", "bf16", "--max-steps", 2)
    assert open_model("run").network.encoder.layers[0].attention.input.weight.dtype == torch.bfloat16
    fine_tune("--precision", "fp32", "--max-steps", 3)
    assert Translator.load("run").translate(SRC[:1], max_length=3, raw=True)[0]


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_with_parameter_scaling_an_update_does_not_depend_on_a_rows_size(optimizer):
    config, results = TrainConfig(optimizer=optimizer, parameter_scaling=True), []
    for sizes in (torch.ones(8, 1), torch.logspace(-1, 2, 8)[:, None]):
        torch.manual_seed(0)
        network = Transformer(ModelConfig(9, 1, 1, 8, 2, 8, "relu", 4))
        for parameter in network.parameters():
            parameter.grad = torch.randn_like(parameter)
        weight = network.encoder.layers[0].feed_forward.input.weight
        before = weight.detach().clone()
        weight.data.mul_(sizes), weight.grad.div_(sizes)
        optimizers = Optimizers(network, config, torch.float32)
        optimizers.learning_rate.fill_(0.1)
        optimizers.step()
        results.append(weight.detach() / sizes - before)
    assert results[0].abs().mean() > 1e-3
    torch.testing.assert_close(*results)


def test_the_scaled_adamw_kernel_takes_torchs_steps_and_state(kernels, monkeypatch):
    config, results = TrainConfig(optimizer="adamw", parameter_scaling=True), []
    for builds in (["none"] * 4, [kernels.name if kernels else "none", "none"] * 2):
        torch.manual_seed(0)
        network, state = Transformer(ModelConfig(9, 1, 1, 20, 2, 37, "relu", 4)), {}
        for build in builds:
            monkeypatch.setenv("CREOLE_MT_KERNELS", build)
            optimizers = Optimizers(network, config, torch.float32)
            optimizers.load_state_dict(state)
            for parameter in network.parameters():
                parameter.grad = torch.randn_like(parameter)
            optimizers.learning_rate.fill_(0.1)
            optimizers.step()
            state = optimizers.state_dict()
        results.append(network.state_dict() | state)
    torch.testing.assert_close(*results)


def test_a_parent_that_cannot_fit_is_refused_before_it_loads(fine_tune, cli, tmp_path, monkeypatch):
    make("t5", tmp_path / "parent")
    monkeypatch.setattr(estimate, "count_parameters", lambda folder: 3_000_000_000)
    monkeypatch.setattr(from_transformers, "read_weights", None)
    monkeypatch.setattr(estimate, "_total_memory", lambda device: 16e9)
    said = fine_tune("--precision", "bf16", run=cli.refusal)
    assert "49.0 GB" in said and "fits with --lora-rank 16 (13.0 GB)" in said
    assert "smaller parent" in fine_tune("--precision", "fp32", "--lora-rank", 8, run=cli.refusal)
