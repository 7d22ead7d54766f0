"""Each architecture against transformers itself."""

import json
import pickle
import runpy
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from foreign import MAKERS, SRC, TGT, make
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from toys import ROOT

from creole_mt import Translator
from creole_mt.interop.families.bart import WEIGHT_NAMES
from creole_mt.interop.opening import open_model
from creole_mt.interop.weights import export_weights
from creole_mt.model.transformer import PackedSequences
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.training.data.sampler import pack
from creole_mt.training.loss import summed_loss
from creole_mt.utils.languages import _TWO_LETTER, Pair, language

# For each kind: the direction, and what transformers' documentation gives as source and decoder prefix.
FRAMES = {
    "mbart": ("fra-eng", "fr_XX X </s>", "</s> en_XX"),
    "mbart-saved-again": ("fra-eng", "fr_XX X </s>", "</s> en_XX"),
    "nllb": ("hat-eng", "hat_Latn X </s>", "</s> eng_Latn"),
    "m2m100": ("hat-eng", "__ht__ X </s>", "</s> __en__"),
    "marian": ("hat-eng", "X </s>", "<pad>"),
    "marian-tagged": ("hat-eng", ">>eng<< X </s>", "<pad>"),
    "bart": ("eng-eng", "<s> X </s>", "</s> <s>"),
    "yanmtt": ("hat-eng", "X </s> <2hat>", "<2eng>"),
}


def framed(tokenizer, template, pieces=()):
    ids = ([*pieces] if slot == "X" else [tokenizer.convert_tokens_to_ids(slot)] for slot in template.split())
    return [index for part in ids for index in part]


def their_greedy(model, tokenizer, line, source, prefix, banned, length):
    ids = framed(tokenizer, source, tokenizer(line, add_special_tokens=False).input_ids)
    start = framed(tokenizer, prefix)
    output = model.generate(
        torch.tensor([ids]), decoder_input_ids=torch.tensor([start]), decoder_start_token_id=start[0],
        min_new_tokens=1, max_new_tokens=length, suppress_tokens=banned, forced_eos_token_id=None,
    )  # fmt: skip
    return [index for index in output[0, len(start) :].tolist() if index != model.config.eos_token_id]


@pytest.mark.parametrize("kind", MAKERS)
def test_logits_loss_gradients_and_greedy_output_are_transformers(kind, tmp_path):
    theirs, tokenizer = make(kind, tmp_path / "model")
    tokenizer.tgt_lang = "en" if kind == "m2m100" else None
    model, (name, source, prefix) = open_model("model"), FRAMES[kind]
    pair, vocabulary, network = model.direction(*Pair.parse(name)), model.vocabulary, model.network
    known = {**tokenizer.get_vocab(), **getattr(tokenizer, "lang_token_to_id", {})}
    rows = {index: known[token] for index, token in enumerate(vocabulary.tokens) if token in known}
    start, pairs, expected_loss = vocabulary.target_prefix(pair), [], 0
    for src, tgt in zip(SRC[:6], TGT, strict=False):
        src_ids = vocabulary.source_ids(vocabulary.encode([src])[0], pair)
        tgt_ids = [*start, *vocabulary.encode([tgt], target=True)[0], EOS]
        pairs.append((src_ids, tgt_ids))
        their_src = framed(tokenizer, source, tokenizer(src, add_special_tokens=False).input_ids)
        pieces = tokenizer(text_target=tgt, add_special_tokens=False).input_ids
        their_tgt = framed(tokenizer, f"{prefix} X </s>", pieces)
        assert [rows[index] for index in src_ids + tgt_ids] == their_src + their_tgt

        expected = theirs(torch.tensor([their_src]), decoder_input_ids=torch.tensor([their_tgt[:-1]])).logits[
            0
        ]
        logits = network.logits(
            network(PackedSequences.padded([src_ids]), PackedSequences.padded([tgt_ids[:-1]]))
        )[0]
        torch.testing.assert_close(logits[:, list(rows)], expected[:, list(rows.values())], atol=1e-4, rtol=0)
        labels = torch.tensor(their_tgt[len(start) :])
        expected_loss += F.cross_entropy(expected[len(start) - 1 :], labels, reduction="sum")

    loss = summed_loss(network, pack(pairs, len(start)), 0.0, torch.float32)
    torch.testing.assert_close(loss, expected_loss)
    loss.backward(), expected_loss.backward()
    gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
    found = export_weights(
        gradients, network.config, WEIGHT_NAMES, 2 if network.config.learned_positions else None
    )
    wanted = {name: p.grad for name, p in theirs.model.named_parameters() if p.requires_grad}
    found["shared.weight"] = gradients["embedding.weight"][list(rows)]
    wanted["shared.weight"] = wanted["shared.weight"][list(rows.values())]
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-3)

    allowed = {rows[index] for index in rows.keys() - set(vocabulary.suppressed_ids())}
    banned = sorted(set(range(theirs.config.vocab_size)) - allowed)
    outputs = Translator.load("model", precision="fp32").translate(
        SRC[:6], *pair, beam=1, max_length=9, raw=True
    )
    for line, output in zip(SRC, outputs, strict=False):
        text = tokenizer.decode(their_greedy(theirs, tokenizer, line, source, prefix, banned, 9))
        assert output.split() == text.split()


@pytest.mark.parametrize(
    ("layout", "source", "prefix"),
    [("mbart", "fr_XX X </s>", "</s> en_XX"), ("yanmtt-mbart", "fr_XX X </s>", "en_XX"),
     ("yanmtt", "X </s> fr_XX", "en_XX")],
)  # fmt: skip
def test_layouts_and_borrowed_tags(cli, tmp_path, layout, source, prefix):
    theirs, tokenizer = make("mbart", tmp_path / "model")
    command = [
        "decode",
        "--model",
        "model",
        "--src",
        "hat",
        "--tgt",
        "en",
        "--raw",
        "--beam",
        1,
        "--max-length",
        9,
    ]
    result = cli(
        *command, "--layout", layout, "--tag", "ht=fr_xx", "--precision", "fp32", stdin="\n".join(SRC[:4])
    )
    banned = [index for index in tokenizer.all_special_ids if index != EOS]
    expected = (their_greedy(theirs, tokenizer, line, source, prefix, banned, 9) for line in SRC[:4])
    assert result.out.splitlines() == [" ".join(tokenizer.decode(ids).split()) for ids in expected]


@pytest.mark.parametrize("kind", ["mbart", "mbart-saved-again", "nllb", "bart"])
def test_text_that_spells_a_tag_stays_text(kind, tmp_path):
    make(kind, tmp_path / "model")
    vocabulary = open_model("model").vocabulary
    (ids,) = vocabulary.encode(["chen </s> fr_XX hat_Latn <mask> <pad> <s>"])
    assert all(EOS < index < vocabulary.piece_count for index in ids)


def test_shards_pickled_weights_and_half_precision_load_alike(tmp_path):
    theirs, _ = make("marian", tmp_path / "model")
    folder, expected = tmp_path / "model", open_model("model").network.state_dict()
    (folder / "model.safetensors").unlink()
    torch.save(theirs.state_dict(), folder / "pytorch_model.bin")
    torch.testing.assert_close(open_model(folder).network.state_dict(), expected)
    (folder / "pytorch_model.bin").unlink()
    theirs.half().save_pretrained(folder, max_shard_size="5KB")
    assert len(list(folder.glob("*.safetensors"))) > 2
    torch.testing.assert_close(open_model(folder).network.state_dict(), expected, atol=1e-2, rtol=0)


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_marian_ignores_a_stored_output_layer_unless_it_is_untied(tmp_path):
    theirs, _ = make("marian", folder := tmp_path / "model")
    expected = open_model(folder).network.state_dict()
    (folder / "model.safetensors").unlink()
    stale = {"lm_head.weight": torch.randn_like(theirs.lm_head.weight)}
    torch.save(theirs.state_dict() | stale, folder / "pytorch_model.bin")
    torch.testing.assert_close(open_model(folder).network.state_dict(), expected)
    edit(folder / "config.json", tie_word_embeddings=False)
    assert not open_model(folder).network.config.tied


def test_every_two_letter_code_has_a_tag_in_nllb(tmp_path):
    make("nllb", tmp_path / "model")
    tags = open_model("model").vocabulary.language_tags
    assert [tags[language(code)] for code in ("ar", "sw", "fa")] == ["arb_Arab", "swh_Latn", "pes_Arab"]
    assert set(_TWO_LETTER.values()) - set(tags) == {"bis", "bre", "fry"}  # which NLLB lacks


def test_kreyol_mt_has_its_tags_built_in(tmp_path):
    (tmp_path / "jhu-clsp").mkdir()
    make("mbart", tmp_path / "jhu-clsp/kreyol-mt")
    model = open_model("jhu-clsp/kreyol-mt")
    tags = [model.vocabulary.language_tags[code] for code in model.direction("mart1259", "ht")]
    assert tags == ["ro_RO", "ko_KR"]


def test_code_in_a_model_never_runs(cli, tmp_path):
    make("marian", folder := tmp_path / "model")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(folder / "config.json", auto_map={"AutoConfig": "custom.A", "AutoModelForSeq2SeqLM": "custom.B"})
    edit(folder / "tokenizer_config.json", auto_map={"AutoTokenizer": ["custom.C", None]})
    cli.run("decode", "--model", folder, stdin="chen")

    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    make("marian", folder := tmp_path / "pickled")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Touch()}, folder / "pytorch_model.bin")
    assert "could run code" in cli.refusal("decode", "--model", folder)
    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Touch()))
    assert "pytorch_model.bin" in cli.refusal("decode", "--model", folder)
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_used_is_named(cli, trained, tmp_path):
    make("mbart", folder := tmp_path / "model")
    decode = ["decode", "--model", folder]
    assert "--src and --tgt" in cli.refusal(*decode)
    assert "--pair" in cli.refusal("evaluate", "--model", folder, "--suite", "bible")
    assert "--tag hat=" in cli.refusal(*decode, "--src", "hat", "--tgt", "eng")
    assert "no tag xx_YY" in cli.refusal(*decode, "--tag", "hat=xx_YY")
    assert "hat=fr_XX" in cli.refusal(*decode, "--tag", "fr_XX")
    assert "yanmtt" in cli.refusal(*decode, "--layout", "other")
    assert "records its layout" in cli.refusal("decode", "--model", trained, "--layout", "yanmtt")
    edit(folder / "config.json", encoder_attention_heads=3, decoder_attention_heads=3)
    assert "multiple of heads 3" in cli.refusal(*decode)
    edit(folder / "config.json", encoder_attention_heads=2, decoder_attention_heads=2, encoder_layers=1)
    assert "encoder.layers.1" in cli.refusal(*decode)
    edit(folder / "config.json", encoder_layers=3)
    assert "encoder.layers.2" in cli.refusal(*decode)
    (folder / "sentencepiece.bpe.model").unlink()
    assert "no tokenizer" in cli.refusal(*decode)
    edit(folder / "config.json", model_type="pegasus")
    assert "pegasus model" in cli.refusal(*decode)


def test_no_network_stops_the_recipe_before_any_work(script, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
    error = script("recipes/creolem2m/finetune.sh", "hat", "eng", status=1).stderr
    assert "facebook/mbart-large-50-many-to-many-mmt is not a folder here" in error and "network" in error
    assert not (tmp_path / "data").exists() and not (tmp_path / "runs").exists()


def test_the_check_against_transformers_passes_and_can_fail(tmp_path, monkeypatch, capsys):
    make("mbart", folder := tmp_path / "model")
    (tmp_path / "lines").write_text("\n".join(SRC[:3]))
    monkeypatch.setattr(sys, "argv", ["check", "model", "--src", "fr", "--tgt", "en", "--input", "lines"])

    def status():
        with pytest.raises(SystemExit) as exit:
            runpy.run_path(ROOT / "eval/check_model.py", run_name="__main__")
        return exit.value.code

    assert status() == 0 and "3 of 3" in capsys.readouterr().out
    # transformers cuts a BPE file as if it were unigram.
    (folder / "sentencepiece.bpe.model").write_bytes(
        as_bpe((folder / "sentencepiece.bpe.model").read_bytes())
    )
    assert status() == 1


def as_bpe(serialized):
    model = ModelProto.FromString(serialized)
    model.trainer_spec.model_type = TrainerSpec.BPE
    return model.SerializeToString()


@pytest.mark.parametrize("kind", ["nllb", "marian", "bart"])
def test_the_text_pipeline_keeps_spans_and_tags_with_an_imported_model(kind, tmp_path):
    make(kind, tmp_path / "model")
    line = "• <g1>CHEN’DLO</g1> 100 mg kay {name} 😀"
    (result,) = Translator.load("model").translate_checked([line], *Pair.parse(FRAMES[kind][0]), n=3)
    for text, _, _ in result.nbest:
        assert [text.count(one) for one in ("<g1>", "</g1>", "100 mg", "{name}", "😀")] == [1] * 5
        assert text.startswith("• ") and "".join(filter(str.isdigit, text)) in ("11100", "11001", "10011")
    assert len(result.nbest) == 3
