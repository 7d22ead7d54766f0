"""Checks a transformers model, as creole-mt runs it, against transformers itself (both in fp32).

python eval/check_model.py facebook/mbart-large-50-many-to-many-mmt --src fra --tgt eng --input lines.txt

The exit status is 1 if any token id or greedy output differs, or a logit by over 1e-3.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSeq2SeqLM, GenerationConfig

from creole_mt import CreoleMTError
from creole_mt.inference.pipeline import Engine
from creole_mt.interop.from_tokenizer import open_tokenizer, token_ids
from creole_mt.interop.hub import find_model
from creole_mt.model.transformer import PackedSequences
from creole_mt.search.options import SearchOptions
from creole_mt.tokenization.vocabulary import EOS
from creole_mt.utils.languages import Pair, parse_tags
from creole_mt.utils.text import read_lines

TOLERANCE = 1e-3


@torch.inference_mode()
def compare(engine: Engine, theirs: Any, tokenizer: Any, pair: Pair, lines: list[str], length: int) -> bool:
    vocabulary, network, known = engine.model.vocabulary, engine.model.network, token_ids(tokenizer)
    rows = {index: known[token] for index, token in enumerate(vocabulary.tokens) if token in known}
    allowed = {rows[index] for index in rows.keys() - set(vocabulary.suppressed_ids())}
    banned = sorted(set(range(theirs.config.vocab_size)) - allowed)
    prefix = vocabulary.target_prefix(pair)
    # Plain greedy search under our rule on what may be written, whatever the model's own defaults.
    theirs.generation_config = GenerationConfig(
        max_new_tokens=length, min_new_tokens=1, eos_token_id=rows[EOS], pad_token_id=tokenizer.pad_token_id,
        decoder_start_token_id=rows[prefix[0]], suppress_tokens=banned,
    )  # fmt: skip
    found = engine.hypotheses(lines, pair, SearchOptions.choose(beam=1, max_length=length))
    same_ids, same_outputs, gaps = 0, 0, []
    for line, pieces, (best,) in zip(lines, vocabulary.encode(lines), found, strict=True):
        same_ids += [rows[index] for index in pieces] == tokenizer(line, add_special_tokens=False).input_ids
        source, target = vocabulary.source_ids(pieces, pair), [*prefix, *best.tokens]
        their_source, their_target = (torch.tensor([[rows[i] for i in ids]]) for ids in (source, target))
        expected = theirs(their_source, decoder_input_ids=their_target).logits[0]
        logits = network.logits(network(PackedSequences.padded([source]), PackedSequences.padded([target])))[
            0
        ]
        gaps.append((logits[:, list(rows)] - expected[:, list(rows.values())]).abs().max())
        output = theirs.generate(their_source, decoder_input_ids=their_target[:, : len(prefix)])[0].tolist()
        same_outputs += output in (their_target[0].tolist(), [*their_target[0].tolist(), rows[EOS]])
    worst = float(torch.stack(gaps).max())  # unlike Python's max, it passes NaN on
    print(f"the same token ids:      {same_ids} of {len(lines)}")
    print(f"the same greedy output:  {same_outputs} of {len(lines)}")
    print(f"largest logit difference: {worst:.1e}")
    return same_ids == same_outputs == len(lines) and worst <= TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a Hugging Face name or a transformers folder")
    parser.add_argument("--input", type=Path, required=True, help="sentences in the source language")
    parser.add_argument("--lines", type=int, default=20, help="how many of them")
    parser.add_argument("--max-length", type=int, default=40, help="pieces of output")
    for name in ("--src", "--tgt", "--layout"):
        parser.add_argument(name, help="as for `creole-mt decode`")
    parser.add_argument("--tag", action="append", default=[], help="as for `creole-mt decode`")
    arguments = parser.parse_args()
    lines = list(filter(None, read_lines(arguments.input)))[: arguments.lines]
    if not lines:
        parser.error(f"{arguments.input} has no sentences")
    engine = Engine.load(arguments.model, "cpu", "fp32", None, arguments.layout, parse_tags(arguments.tag))
    pair, folder = engine.direction(arguments.src, arguments.tgt), find_model(arguments.model)
    tokenizer = open_tokenizer(folder, arguments.model)
    theirs = AutoModelForSeq2SeqLM.from_pretrained(
        folder, dtype=torch.float32, trust_remote_code=False
    ).eval()
    sys.exit(not compare(engine, theirs, tokenizer, pair, lines, arguments.max_length))


if __name__ == "__main__":
    try:
        main()
    except (CreoleMTError, OSError) as error:
        sys.exit(f"Error: {error}")
