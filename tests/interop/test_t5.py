"""The T5 family, against transformers and CTranslate2."""

import shutil

import ctranslate2
import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from foreign import SRC, T5_MAKERS, TGT, make
from sentencepiece import SentencePieceProcessor

from creole_mt import CreoleMTError, Translator, export
from creole_mt.interop import from_transformers
from creole_mt.interop.families import T5
from creole_mt.interop.from_tokenizer import token_ids
from creole_mt.interop.opening import open_model
from creole_mt.interop.weights import export_weights
from creole_mt.model.placement import safe_dtype
from creole_mt.model.transformer import PackedSequences
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.training.data.sampler import pack
from creole_mt.training.loss import summed_loss
from creole_mt.utils.languages import Pair

LINES = [*SRC[:4], "le château très élevé"]


@pytest.fixture(scope="module", params=T5_MAKERS)
def parent(request, tmp_path_factory):
    """The folder, transformers' model and tokenizer, the direction, and a function for a source's ids."""
    folder = tmp_path_factory.mktemp("t5") / request.param
    model, tokenizer = make(request.param, folder)
    if request.param != "madlad":
        return folder, model, tokenizer, Pair("eng", "eng"), lambda line: tokenizer(line).input_ids
    # MADLAD-400 was trained on SentencePiece's ids. Older transformers drop the word boundary before its tag.
    original = SentencePieceProcessor(model_file=str(folder / "spiece.model"), add_eos=True)
    return folder, model, tokenizer, Pair("hat", "eng"), lambda line: original.encode(f"<2en> {line}")


def test_logits_loss_and_gradients_are_transformers(parent):
    folder, theirs, tokenizer, pair, source_ids = parent
    model, known = open_model(folder), token_ids(tokenizer)
    vocabulary, network = model.vocabulary, model.network
    rows = {index: known[token] for index, token in enumerate(vocabulary.tokens) if token in known}
    pairs, expected_loss = [], 0
    for src, tgt in zip(LINES, TGT, strict=False):
        source = vocabulary.source_ids(vocabulary.encode([src])[0], pair)
        target = [*vocabulary.target_prefix(pair), *vocabulary.encode([tgt])[0], EOS]
        pairs.append((source, target))
        inputs, labels = torch.tensor([source_ids(src)]), tokenizer(tgt, return_tensors="pt").input_ids
        assert [rows[index] for index in source + target[1:]] == [*inputs[0], *labels[0]]
        expected = theirs(inputs, labels=labels).logits[0]
        found = network.logits(network(*(PackedSequences.padded([ids]) for ids in (source, target[:-1]))))[0]
        torch.testing.assert_close(found[:, list(rows)], expected[:, list(rows.values())], atol=1e-4, rtol=0)
        expected_loss += F.cross_entropy(expected, labels[0], reduction="sum")

    loss = summed_loss(network, pack(pairs, 1), 0.0, torch.float32)
    torch.testing.assert_close(loss, expected_loss)
    loss.backward(), expected_loss.backward()
    gradients = {name: parameter.grad for name, parameter in network.named_parameters()}
    found = export_weights(gradients, network.config, T5.weight_names, None)
    wanted = {name: parameter.grad for name, parameter in theirs.named_parameters()}
    # The row of the decoder's start token is our padding's, which takes no gradient.
    rows.pop(1, None)
    tables = ["embedding"] if network.config.tied else ["source_embedding", "embedding"]
    for ours, name in zip(tables, ("shared.weight", "lm_head.weight"), strict=False):
        found[name], wanted[name] = gradients[f"{ours}.weight"][list(rows)], wanted[name][list(rows.values())]
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-3)


def test_greedy_output_is_transformers_and_stays_so_in_both_exports(parent):
    folder, theirs, tokenizer, pair, source_ids = parent
    vocabulary, known = open_model(folder).vocabulary, token_ids(tokenizer)
    suppressed = set(vocabulary.suppressed_ids())
    allowed = {known[token] for index, token in enumerate(vocabulary.tokens) if index not in suppressed}
    banned = sorted(set(range(theirs.config.vocab_size)) - allowed)
    pieces = {row: token for token, row in known.items()}
    expected = []
    for line in LINES:
        inputs = torch.tensor([source_ids(line)])
        output = theirs.generate(inputs, min_new_tokens=1, max_new_tokens=14, suppress_tokens=banned)[0, 1:]
        expected.append([vocabulary.ids[pieces[row]] for row in output.tolist() if pieces[row] != "</s>"])

    def translate(path):
        translator = Translator.load(path, precision="fp32")
        return translator.translate(LINES, *pair, beam=1, max_length=14, no_repeat_ngram=0, raw=True)

    assert translate(folder) == list(map(vocabulary.decode, expected))
    for toolkit in ("transformers", "ctranslate2"):
        export(model=folder, to=toolkit, out=toolkit, src=pair.src, tgt=pair.tgt)
    assert translate("transformers") == translate(folder)
    stock, stock_tokenizer = (
        kind.from_pretrained("transformers") for kind in (hf.AutoModelForSeq2SeqLM, hf.AutoTokenizer)
    )
    engine = ctranslate2.Translator("ctranslate2", compute_type="float32")
    for line, ids in zip(LINES, expected, strict=True):
        inputs = stock_tokenizer(line, return_tensors="pt").input_ids
        assert [one for one in stock.generate(inputs, max_length=15)[0, 1:].tolist() if one != EOS] == ids
        (result,) = engine.translate_batch(
            [stock_tokenizer.convert_ids_to_tokens(inputs[0])], beam_size=1, max_decoding_length=14,
            suppress_sequences=[[vocabulary.tokens[index]] for index in suppressed],
        )  # fmt: skip
        assert result.hypotheses[0] == [vocabulary.tokens[index] for index in ids]


def test_diverse_lists_in_int8_score_as_fp32_does(parent):
    folder, _, _, pair, _ = parent
    exact, quantized = (
        Translator.load(folder, precision=precision).nbest(
            LINES[:1], 6, *pair, groups=2, max_length=4, raw=True
        )[0]
        for precision in ("fp32", "int8")
    )
    logprobs = {one.text: one.logprob for one in exact}
    shared = [one for one in quantized if one.text in logprobs]
    assert len(logprobs) == 6 and shared
    assert [one.logprob for one in shared] == pytest.approx([logprobs[one.text] for one in shared], abs=0.3)


def test_fp16_is_refused_if_asked_for_and_else_avoided(parent):
    with pytest.raises(CreoleMTError, match="overflows"):
        Translator.load(parent[0], precision="fp16")
    assert safe_dtype(torch.float16, None, open_model(parent[0]).network.config) == torch.float32


def test_a_large_model_is_never_held_in_fp32(tmp_path, monkeypatch):
    make("mt5", tmp_path / "model")
    monkeypatch.setattr(from_transformers, "_LARGE_MODEL", 1_000)
    network = open_model("model", dtype_if_large=torch.bfloat16).network
    assert {one.dtype for one in network.parameters() if one.ndim == 2} == {torch.bfloat16}
    assert Translator.load("model", precision="int8").translate(LINES, max_length=3, raw=True)


def test_madlads_checkpoint_has_only_the_decoders_embedding(tmp_path):
    from safetensors.torch import load_file, save_file

    make("madlad", tmp_path / "model")
    weights = load_file("model/model.safetensors")
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    weights.pop("encoder.embed_tokens.weight", None)
    save_file(weights, shutil.copytree(tmp_path / "model", tmp_path / "theirs") / "model.safetensors")
    torch.testing.assert_close(*(open_model(name).network.state_dict() for name in ("model", "theirs")))
