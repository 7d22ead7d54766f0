"""Exports, run by the toolkits that they are for."""

import json
import re
import shutil
import sys

import pytest
import transformers as hf
from foreign import OTHER_TEXT, SRC, TGT, make, sentencepiece
from hypothesis import given
from hypothesis import strategies as st
from toys import word_for_word

from creole_mt import Translator
from creole_mt.interop.opening import open_model
from creole_mt.interop.to_tokenizer import write_tokenizer
from creole_mt.model.io import load_model
from creole_mt.tokenization.build import count_words, train_vocabulary
from creole_mt.tokenization.slicing import slice_vocabulary
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import clean

LINES = dict(zip(("hat", "eng"), word_for_word(15, seed=7), strict=True))
FRAGMENTS = [
    *" ".join(SRC[:5] + TGT[:5]).split(),
    *"  \t\u00a0…º½🙂è’.",
    "e\u0300",
    "</s>",
    "<2hat>",
    "<0x41>",
    "<unk>",
]


@pytest.mark.parametrize("kind", ["own", "unigram", "bpe", "unigram with bytes"])
def test_the_tokenizer_gives_our_ids_and_text(kind, trained, tmp_path):
    words = count_words(SRC + TGT + OTHER_TEXT)
    if kind == "own":
        serialized = train_vocabulary(words, 350)
    elif kind == "unigram with bytes":
        serialized = slice_vocabulary(sentencepiece("unigram"), words, None)
    else:
        serialized = sentencepiece(kind, bos_id=0, pad_id=1, eos_id=2, unk_id=3)
    model, pair = load_model(trained / "best"), Pair("hat", "eng")
    model.vocabulary = vocabulary = Vocabulary.from_sentencepiece(serialized, pair)
    write_tokenizer(model, pair, tmp_path)
    tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path)
    assert {"<2hat>", "<2eng>"} <= set(tokenizer.all_special_tokens)

    @given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
    def check(text):
        (ids,) = vocabulary.encode([clean(text)])
        assert tokenizer(text).input_ids == vocabulary.source_ids(ids, pair)
        if kind not in ("unigram", "bpe"):
            assert tokenizer.decode(tokenizer(text).input_ids, skip_special_tokens=True) == vocabulary.decode(
                ids
            )

    check()


def run_card(folder, texts):
    """What each of the card's examples makes of its own lines."""
    names, results = {"folder": str(folder)}, []
    examples = re.findall("```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    for code, lines in zip(examples, texts, strict=True):
        results.append([])
        for names["text"] in lines:
            exec(code if "model" not in names else code.split("(folder)\n")[-1], names)
            results[-1].append(clean(names["translation"]))
    return results


@pytest.mark.parametrize("toolkit", ["transformers", "ctranslate2"])
def test_the_cards_examples_translate_both_ways_as_we_do(cli, trained, tmp_path, toolkit):
    cli("export", "--model", trained, "--to", toolkit, "--out", "out")
    translator = Translator.load(trained, precision="fp32")
    expected = [translator.translate(lines, src, beam=1, raw=True) for src, lines in LINES.items()]
    assert run_card(tmp_path / "out", LINES.values()) == expected
    card = (tmp_path / "out/README.md").read_text()
    assert '["hat", "eng"]' in card and "text.hat, text.eng" in card and re.search(r"BLEU \d+", card)
    assert "exists already" in cli.refusal("export", "--model", trained, "--to", toolkit, "--out", "out")


@pytest.mark.parametrize("kind", ["mbart-saved-again", "nllb", "marian", "bart", "yanmtt"])
def test_every_architecture_goes_out_again(cli, tmp_path, kind):
    import ctranslate2

    make(kind, tmp_path / "model")
    src, tgt = {"mbart-saved-again": ("fra", "eng"), "bart": ("eng", "eng")}.get(kind, ("hat", "eng"))
    lines = LINES["hat"][:5]
    expected = Translator.load("model", precision="fp32").translate(
        lines, src, tgt, beam=1, max_length=8, raw=True
    )
    for toolkit in ("transformers", "ctranslate2"):
        cli("export", "--model", "model", "--src", src, "--tgt", tgt, "--to", toolkit, "--out", toolkit)
    assert (
        Translator.load("transformers", precision="fp32").translate(lines, beam=1, max_length=8, raw=True)
        == expected
    )

    tokenizer = hf.AutoTokenizer.from_pretrained("transformers")
    model, report = hf.AutoModelForSeq2SeqLM.from_pretrained("transformers", output_loading_info=True)
    assert not any(report.values())
    settings = model.generation_config
    prefix = [] if settings.forced_bos_token_id is None else [settings.forced_bos_token_id]
    ids = model.generate(**tokenizer(lines, return_tensors="pt", padding=True), max_length=9 + len(prefix))
    assert list(map(clean, tokenizer.batch_decode(ids, skip_special_tokens=True))) == expected

    name = tokenizer.convert_ids_to_tokens
    results = ctranslate2.Translator("ctranslate2").translate_batch(
        [name(tokenizer.encode(line)) for line in lines], [name(prefix)] * len(lines), beam_size=1,
        max_decoding_length=8 + len(prefix), min_decoding_length=1 + len(prefix),
        suppress_sequences=[name(ids) for ids in settings.bad_words_ids if ids != prefix],
    )  # fmt: skip
    ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    assert list(map(clean, tokenizer.batch_decode(ids, skip_special_tokens=True))) == expected


def test_an_export_read_back_remembers_its_directions_and_sources(cli, trained):
    cli("export", "--model", trained, "--src", "eng", "--to", "transformers", "--out", "out")
    before, after = open_model(trained), open_model("out")
    assert after.directions == before.directions[::-1] and after.provenance == before.provenance
    assert after.vocabulary.tokens == before.vocabulary.tokens


def test_the_card_has_the_recipes_scores_and_keeps_names_as_text(cli, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    record = json.loads((run / "best/provenance.json").read_text())
    record["sources"][0]["name"] = "<script>|[a](b)"
    (run / "best/provenance.json").write_text(json.dumps(record))
    (run / "scores.txt").write_text("bible test 12.34\n")
    cli("export", "--model", run, "--to", "transformers", "--out", "out")
    card = (tmp_path / "out/README.md").read_text()
    assert r"\<script\>\|\[a\](b)" in card and "    bible test 12.34" in card


def test_a_missing_library_gives_its_install_command_and_leaves_nothing(cli, trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert "pip install" in cli.refusal("export", "--model", trained, "--to", "ctranslate2", "--out", "out")
    assert not list(tmp_path.glob("*out*"))
