"""fairseq cannot be installed beside us, so eval/fairseq.sh runs the real one. Here transformers stands in:
its FSMT is a port of fairseq's post-norm, untied Transformer, and its M2M-100 of the pre-norm, tied one."""

import math
import re
from argparse import Namespace

import numpy as np
import pytest
import torch
import transformers as hf
from foreign import SHAPE, SRC, TGT, pieces_of, sentencepiece
from sentencepiece import SentencePieceProcessor
from toys import bare_corpus, changed, word_for_word, write

from creole_mt import Translator

SPM = sentencepiece("bpe")
CUT = SentencePieceProcessor(model_proto=SPM)
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]


def dictionary(lines):
    return [*sorted({piece for line in lines for piece in CUT.encode(line, out_type=str)}), "madeupword0000"]


def checkpoint(folder, pre_norm, nested=False):
    """The stand-in, its two dictionaries, and the command that imports it."""
    sides = [pieces_of(SPM)] * 2 if pre_norm else [dictionary(SRC), dictionary(TGT)]
    torch.manual_seed(0)
    if pre_norm:
        model = hf.M2M100ForConditionalGeneration(hf.M2M100Config(vocab_size=len(sides[0]) + 4, **SHAPE))
    else:
        sizes = {"src_vocab_size": len(sides[0]) + 4, "tgt_vocab_size": len(sides[1]) + 4}
        model = hf.FSMTForConditionalGeneration(hf.FSMTConfig(**sizes, **SHAPE))
    for name, parameter in model.named_parameters():
        if "positions" not in name:
            parameter.data.normal_(std=0.4)
    weights = {
        k: v for k, v in model.model.state_dict().items() if "positions" not in k and "shared" not in k
    }
    stack = {"attention_heads": 2, "normalize_before": pre_norm}
    flat = {f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in stack.items()}
    settings = {"encoder": stack, "decoder": stack} if nested else Namespace(**flat)
    task = {"_name": "translation", "source_lang": "ht", "target_lang": "en"}
    torch.save(
        {"args": None, "cfg": {"model": settings, "task": task}, "model": weights}, folder / "model.pt"
    )
    (folder / "spm").write_bytes(SPM)
    for name, tokens in zip(("src", "tgt"), sides, strict=True):
        write(folder / name, [f"{token} 7" for token in tokens])
    command = ["import", "--checkpoint", "model.pt", "--src-dict", "src", "--tgt-dict", "tgt", "--spm", "spm"]
    return model.eval(), [SPECIALS + side for side in sides], [*command, "--out", "out"]


@pytest.mark.parametrize(("pre_norm", "nested"), [(False, False), (True, False), (True, True)])
@torch.no_grad()
def test_an_import_scores_and_searches_as_the_original(cli, tmp_path, pre_norm, nested):
    model, (source, target), command = checkpoint(tmp_path, pre_norm, nested)
    assert "hat-eng" in cli(*command).err
    lines = [*SRC[:4], "chen water"]  # with two dictionaries, the source's lacks the last word
    lists = Translator.load("out", precision="fp32").nbest(lines, 1, beam=1, max_length=6, raw=True)
    for line, (found,) in zip(lines, lists, strict=True):
        ids = [source.index(piece) if piece in source else 3 for piece in CUT.encode(line, out_type=str)]
        output, logprob = [2], 0
        while len(output) == 1 or output[-1] != 2:
            inputs = {"decoder_input_ids": torch.tensor([output]), "use_cache": False}
            logprobs = model(torch.tensor([[*ids, 2]]), **inputs).logits[0, -1].log_softmax(0)
            choices = [n for n in range(4, len(target)) if "madeup" not in target[n] and len(output) <= 6]
            output.append(max(choices + [2] * (len(output) > 1), key=logprobs.__getitem__))
            logprob += float(logprobs[output[-1]])
        assert found.text.split() == CUT.decode([target[index] for index in output[1:-1]]).split()
        assert found.logprob == pytest.approx(logprob, abs=1e-3)


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_the_numpy_counts_of_eval_bleu_are_passed_over(cli, tmp_path, module):
    command, path = checkpoint(tmp_path, pre_norm=True)[2], tmp_path / "model.pt"
    state = torch.load(path, weights_only=False)
    meter = {"val": np.array([9, 5, 3, 1]), "sum": np.zeros(4), "count": np.int64(2), "round": None}
    state["extra_state"] = {"best": np.float64(20.5), "metrics": {"valid": [(10, "_bleu_counts", meter)]}}
    torch.save(state, path, _use_new_zipfile_serialization=False)
    path.write_bytes(re.sub(rb"numpy\._?core", module, path.read_bytes()))
    cli(*command)
    state["model"]["encoder.layers.0.fc1.bias"] = np.zeros(24)
    torch.save(state, path)
    assert "fc1.bias is not a tensor" in cli.refusal(*changed(command, "--out", "other"))


def test_an_untied_import_fine_tunes_and_goes_out_to_transformers(cli, tmp_path):
    cli(*checkpoint(tmp_path, pre_norm=False)[2])
    corpus = bare_corpus(tmp_path / "corpus")
    cli("train", "--data", corpus, "--init", "out", "--out", "run", "--max-steps", 2, "--batch-tokens", 200)
    for name in ("out", "run"):
        cli("export", "--model", name, "--to", "transformers", "--out", f"{name}-exported")
        tokenizer = hf.AutoTokenizer.from_pretrained(f"{name}-exported")
        model = hf.AutoModelForSeq2SeqLM.from_pretrained(f"{name}-exported")
        ids = model.generate(**tokenizer(SRC[0], return_tensors="pt"), max_length=7)[0]
        (ours,) = Translator.load(name, precision="fp32").translate(SRC[:1], beam=1, max_length=6, raw=True)
        assert tokenizer.decode(ids, skip_special_tokens=True).split() == ours.split()


def test_files_that_do_not_belong_together_are_refused(cli, tmp_path):
    _, (source, _), command = checkpoint(tmp_path, pre_norm=False)
    assert "checkpoint has hat-eng" in cli.refusal(*command, "--pair", "eng-hat")
    assert "not a checkpoint" in cli.refusal(*changed(command, "--checkpoint", "spm"))
    write(tmp_path / "short", [f"{token} 1" for token in source[5:]])
    assert f"encoder has {len(source)}" in cli.refusal(*changed(command, "--src-dict", "short"))
    write(tmp_path / "vocab", ["▁a\t-1.5"])
    assert "vocab, line 1" in cli.refusal(*changed(command, "--src-dict", "vocab"))
    (tmp_path / "other").write_bytes(sentencepiece("bpe", ("xyz zyx",), 12))
    assert "other lacks" in cli.refusal(*changed(command, "--spm", "other"))
    assert not (tmp_path / "out").exists()


def test_our_export_is_plain_data_and_comes_back_the_same(cli, trained, tmp_path):
    cli("export", "--model", trained, "--to", "fairseq", "--out", "f")
    assert torch.load(tmp_path / "f/model.pt", weights_only=True)["cfg"]["task"]["langs"] == "eng,hat"
    dictionaries = ["--src-dict", "f/dict.hat.txt", "--tgt-dict", "f/dict.eng.txt"]
    cli(
        "import",
        "--checkpoint",
        "f/model.pt",
        *dictionaries,
        "--spm",
        "f/sentencepiece.model",
        "--out",
        "back",
    )
    before, after = (Translator.load(name, precision="fp32") for name in (trained, "back"))
    for src, lines in zip(("hat", "eng"), word_for_word(10, seed=3), strict=True):
        assert after.translate(lines, src) == before.translate(lines, src)


@pytest.mark.parametrize("method", ["beam", "sample"])
def test_the_fairseq_format(cli, trained, method):
    lines = [SRC[0], "", " ".join(SRC[:9])]  # the last is translated in parts
    options = ["--nbest", 3, "--method", method, "--precision", "fp32", "--model", trained]
    rows = [
        row.split("\t")
        for row in cli("decode", *options, "--format", "fairseq", stdin="\n".join(lines)).out.splitlines()
    ]
    labels = [f"{kind}-{line}" for line, count in enumerate((3, 1, 3)) for kind in "S" + "HDP" * count]
    assert [row[0] for row in rows] == labels
    assert [row[1] for row in rows if row[0][0] == "S"] == lines
    plain = [
        row.split("\t") for row in cli("decode", *options, "--raw", stdin="\n".join(lines)).out.splitlines()
    ]
    heads, steps = ([row for row in rows if row[0][0] == kind] for kind in "HP")
    for (_, score, text), head, (_, each) in zip(plain, heads, steps, strict=True):
        assert head[2] == text and float(head[1]) * math.log(2) == pytest.approx(float(score), abs=1e-3)
        each = list(map(float, each.split()))
        assert sum(each) / len(each) == pytest.approx(float(head[1]), abs=1e-3)
