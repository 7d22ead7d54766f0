"""Checks real T5 models against transformers, in fp32, and again after export to it and to CTranslate2.

python eval/t5.py ENGLISH_FILE [MODEL...] > t5.json

The first 200 lines are translated into German, greedily, which is a task that these models know. transformers
is kept from writing the tokens that our search never writes, such as `<unk>`.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ctranslate2
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from creole_mt import Translator, export
from creole_mt.interop.opening import open_model
from creole_mt.model.transformer import PackedSequences
from creole_mt.utils.text import clean, in_blocks, read_lines

MODELS = ("google-t5/t5-small", "google/flan-t5-small", "google/flan-t5-base")
LINES, LENGTH, BATCH = 200, 32, 50


def generate(model: Any, tokenizer: Any, lines: list[str], **options: Any) -> list[str]:
    batches = (tokenizer(block, return_tensors="pt", padding=True) for block in in_blocks(lines, BATCH))
    outputs = (model.generate(**batch, max_length=LENGTH + 1, **options) for batch in batches)
    return [clean(text) for ids in outputs for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]


def with_ctranslate2(folder: str, lines: list[str], banned: list[str]) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    results = ctranslate2.Translator(folder, compute_type="float32").translate_batch(
        [tokenizer.convert_ids_to_tokens(tokenizer.encode(line)) for line in lines], max_batch_size=BATCH,
        beam_size=1, max_decoding_length=LENGTH, suppress_sequences=[[token] for token in banned],
    )  # fmt: skip
    return [clean(tokenizer.convert_tokens_to_string(one.hypotheses[0])) for one in results]


@torch.inference_mode()
def measure(name: str, lines: list[str], work: str) -> dict[str, object]:
    stock, tokenizer = AutoModelForSeq2SeqLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    model, known = open_model(name), tokenizer.get_vocab()
    vocabulary, network, (pair,) = model.vocabulary, model.network, model.directions
    rows = {index: known[token] for index, token in enumerate(vocabulary.tokens) if token in known}
    suppressed = vocabulary.suppressed_ids()
    banned = set(range(stock.config.vocab_size)) - {rows[index] for index in rows.keys() - set(suppressed)}
    expected = generate(stock, tokenizer, lines, suppress_tokens=sorted(banned), min_new_tokens=1)

    gaps = []
    for block in in_blocks(zip(lines, expected, strict=True), 10):
        sources, targets = (vocabulary.encode(side) for side in zip(*block, strict=True))
        source = PackedSequences.padded([vocabulary.source_ids(ids, pair) for ids in sources])
        target = PackedSequences.padded([vocabulary.target_prefix(pair) + ids for ids in targets])
        inputs, prefixes = (side.tokens.clone().apply_(rows.__getitem__) for side in (source, target))
        theirs = stock(inputs, source.segment_ids, prefixes).logits[target.segment_ids]
        ours = network.logits(network(source, target)[target.segment_ids])
        gaps.append((ours[:, list(rows)] - theirs[:, list(rows.values())]).abs().max())

    translator = Translator.load(name, precision="fp32")
    outputs = {"ours": translator.translate(lines, beam=1, max_length=LENGTH, no_repeat_ngram=0, raw=True)}
    folders = {toolkit: f"{work}/{toolkit}" for toolkit in ("transformers", "ctranslate2")}
    for toolkit, folder in folders.items():
        export(model=name, to=toolkit, out=folder)
    exported = (
        kind.from_pretrained(folders["transformers"]) for kind in (AutoModelForSeq2SeqLM, AutoTokenizer)
    )
    outputs["transformers export"] = generate(next(exported), next(exported), lines)
    outputs["CTranslate2 export"] = with_ctranslate2(
        folders["ctranslate2"], lines, [vocabulary.tokens[index] for index in suppressed]
    )
    same = {label: sum(map(str.__eq__, found, expected)) for label, found in outputs.items()}
    return {
        "Model": name,
        "Largest logit difference": f"{torch.stack(gaps).max():.1e}",
        **{f"Same output of {len(lines)}, {label}": count for label, count in same.items()},
    }


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    prompts = [f"translate English to German: {line}" for line in read_lines(Path(sys.argv[1])) if line][
        :LINES
    ]
    results = []
    for model_name in sys.argv[2:] or MODELS:
        with TemporaryDirectory() as temporary:
            results.append(measure(model_name, prompts, temporary))
    print(json.dumps(results, indent=1))
