import json
import shutil
import signal

import pytest
import torch
from foreign import SRC, TGT, make
from toys import bare_corpus, events, lines_of, write

from creole_mt import Translator
from creole_mt.interop.opening import open_model
from creole_mt.model import lora as adapters
from creole_mt.model.transformer import PackedSequences
from creole_mt.training.checkpoint import RunFolder
from creole_mt.training.trainer import Trainer
from creole_mt.utils.languages import Pair

UNCHANGED = ["--max-steps", 1, "--learning-rate", 1e-12]


@pytest.fixture
def fine_tune(cli, tmp_path):
    corpus = bare_corpus(tmp_path / "corpus")
    command = ["train", "--data", corpus, "--init", "parent", "--batch-tokens", 200, "--precision", "fp32"]
    return lambda out, *options, run=cli: run(*command, "--device", "cpu", "--out", out, *options)


def logits(model, pair):
    vocabulary, network = model.vocabulary, model.network
    source = vocabulary.source_ids(vocabulary.encode(SRC[:1])[0], pair)
    target = [*vocabulary.target_prefix(pair), *vocabulary.encode(TGT[:1], target=True)[0]]
    return network.logits(network(PackedSequences.padded([source]), PackedSequences.padded([target])))[
        0
    ].detach()


@pytest.mark.parametrize("kind", ["mbart", "mbart-saved-again", "nllb", "m2m100"])
def test_trimming_keeps_the_segmentation_and_the_logits_of_kept_pieces(fine_tune, tmp_path, kind):
    make(kind, tmp_path / "parent")
    assert "of the parameters go" in fine_tune("run", "--trim", *UNCHANGED).err
    # Where the parent lacks Haitian, the new tag starts as French.
    old, new = open_model("parent", tags={"hat": "fr_XX"} if "mbart" in kind else {}), open_model("run")
    assert new.vocabulary.piece_count < old.vocabulary.piece_count and "ü" in new.vocabulary.pieces
    cuts = (
        [[one.pieces[i] for i in ids] for ids in one.encode(SRC + TGT)]
        for one in (old.vocabulary, new.vocabulary)
    )
    assert next(cuts) == next(cuts)
    rows, pair = [old.vocabulary.ids[piece] for piece in new.vocabulary.pieces], Pair("hat", "eng")
    torch.testing.assert_close(logits(new, pair)[:, : len(rows)], logits(old, pair)[:, rows])


@pytest.mark.parametrize("kind", ["mbart", "mbart-saved-again", "marian", "marian-tagged", "bart", "yanmtt"])
def test_each_kind_learns_and_gains_the_letters_that_it_lacked(fine_tune, tmp_path, kind):
    make(kind, tmp_path / "parent")
    path = tmp_path / "corpus/train.hat-eng.hat"
    write(path, [f"{line} ɔ" for line in lines_of(path)])
    said = fine_tune(
        "run", "--max-steps", 20, "--validate-every", 10, "--warmup-steps", 1, "--dropout", 0
    ).err
    assert "GB of memory" in said and ("ɔ (120×)" in said or kind == "bart")
    _, first, last = events(tmp_path / "run", "dev")
    assert last["loss"] < first["loss"]
    vocabulary = open_model("run").vocabulary
    assert vocabulary.decode(vocabulary.encode(["chen ɔ"])[0]) == "chen ɔ"


def test_a_new_tag_is_its_own_and_a_borrowed_one_is_shared(fine_tune, cli, tmp_path):
    make("mbart", tmp_path / "parent")
    assert "New tag for hat, started from that of fra" in fine_tune("own", *UNCHANGED).err
    fine_tune("borrowed", *UNCHANGED, "--tag", "hat=fr_XX")
    own, borrowed = (open_model(name).vocabulary for name in ("own", "borrowed"))
    assert own.tag("hat") != own.tag("fra") and borrowed.tag("hat") == borrowed.tag("fra")
    assert "share a tag" in fine_tune("clash", "--tag", "hat=en_XX", run=cli.refusal)


def test_the_paper_preset_has_creolevals_fine_tuning_settings(cli, tmp_path):
    make("mbart", tmp_path / "parent")
    corpus = bare_corpus(tmp_path / "corpus")
    cli("train", "--data", corpus, "--init", "parent", "--preset", "paper", "--max-steps", 1, "--out", "run")
    published = {
        "learning_rate": 3e-5, "warmup_steps": 2_500, "batch_tokens": 512, "accumulate": 4, "dropout": 0.3,
        "inner_dropout": True, "label_smoothing": 0.1, "weight_decay": 1e-5,
        "optimizer": "adamw", "trim": False,
    }  # fmt: skip
    assert published.items() <= json.loads((tmp_path / "run/run.json").read_text())["settings"].items()
    model, pair = open_model("run"), Pair("hat", "eng")
    frame = model.vocabulary.source_ids([], pair) + model.vocabulary.target_prefix(pair)
    assert [model.vocabulary.tokens[i] for i in frame] == ["fr_XX", "</s>", "en_XX"] and model.directions == [
        pair
    ]


@pytest.mark.parametrize("saving", [["--freeze-embeddings"], ["--lora-rank", 2]])
def test_frozen_parts_stay_new_rows_learn_and_a_resume_is_exact(
    fine_tune, cli, tmp_path, monkeypatch, saving
):
    make("mbart", tmp_path / "parent")
    options = [*saving, "--max-steps", 6, "--warmup-steps", 1, "--dropout", 0.1]
    fine_tune("whole", *options)
    parent, child = open_model("parent"), open_model("whole")
    before, after = parent.network.state_dict(), child.network.state_dict()
    assert after.keys() == before.keys()
    assert torch.equal(after["embedding.weight"][:-1], before["embedding.weight"])
    assert not torch.equal(
        after["embedding.weight"][-1], before["embedding.weight"][parent.vocabulary.tag("fra")]
    )
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert "decoder.layers.0.cross_attention.memory.weight" in changed
    assert ("decoder.final_norm.weight" in changed) == ("--freeze-embeddings" in saving)

    def stop_at_three(trainer, *arguments, step=Trainer.train_step):
        measured = step(trainer, *arguments)
        if trainer.state.step == 3:
            signal.raise_signal(signal.SIGTERM)
        return measured

    monkeypatch.setattr(Trainer, "train_step", stop_at_three)
    assert fine_tune("broken", *options, run=cli.run).status == 143
    shutil.rmtree(tmp_path / "parent")
    fine_tune("broken", *options, "--gradient-checkpointing")
    states = (RunFolder(tmp_path / name).read_checkpoint().network for name in ("whole", "broken"))
    torch.testing.assert_close(*states, atol=0, rtol=0)
    assert "--init differs" in fine_tune("broken", "--init", "whole", run=cli.refusal)


def test_merging_adapters_keeps_the_function(tmp_path):
    make("bart", tmp_path / "parent")
    model, pair = open_model("parent"), Pair("eng", "eng")
    original = logits(model, pair)
    adapters.apply_lora(model.network, 3, [5, 6])
    torch.testing.assert_close(logits(model, pair), original)
    for parameter in model.network.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(std=0.2)
    adapted, model.network = logits(model, pair), adapters.merge_lora(model.network)
    assert not torch.allclose(adapted, original, atol=0.1)
    torch.testing.assert_close(logits(model, pair), adapted, atol=1e-4, rtol=0)


def test_options_for_fine_tuning_need_a_parent(cli, tmp_path):
    command = ["train", "--data", bare_corpus(tmp_path / "corpus"), "--out", "run"]
    for option in (["--lora-rank", 4], ["--freeze-embeddings"], ["--trim"], ["--tag", "hat=fr_XX"]):
        assert f"{option[0]} is for fine-tuning" in cli.refusal(*command, *option)


def test_the_recipe_fine_tunes_scores_and_passes_the_parent_on(script, tmp_path):
    make("mbart", tmp_path / "parent")
    (tmp_path / "parent/README.md").write_text("---\nlicense: mit\n---\n")
    files = ["--src-file", write(tmp_path / "a", SRC), "--tgt-file", write(tmp_path / "b", TGT)]
    options = ["--init", "parent/", "--freeze-embeddings", "--max-steps", 1]
    assert "eng-acf" in script("recipes/creolem2m/finetune.sh", "acf", "eng", *files, *options).stdout
    run = tmp_path / "runs/acf-eng-own-from-parent"
    parent = open_model(run).provenance.sources[0]
    assert (parent.name, parent.licence) == ("parent", "mit")
    assert len(Translator.load(run).translate(SRC[:2])) == 2
