"""Exports a model three ways, and counts the lines on which each toolkit's greedy output is ours (fp32).

python eval/exports.py runs/hat-eng-bible data/bible-hat-eng/dev.hat-eng.hat --fairseq PATH/TO/ENV/bin
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ctranslate2
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, GenerationConfig

from creole_mt import Translator
from creole_mt.utils.text import clean, read_lines

LENGTH = 120  # pieces; each toolkit has its own default, which shows when output loops
BATCH = 25


def forced(folder: Path) -> list[int]:
    tag = GenerationConfig.from_pretrained(folder).forced_bos_token_id
    return [] if tag is None else [tag]


def with_transformers(folder: Path, lines: list[str]) -> list[str]:
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)
    outputs, length = [], 1 + len(forced(folder)) + LENGTH
    for start in range(0, len(lines), BATCH):
        inputs = tokenizer(lines[start : start + BATCH], return_tensors="pt", padding=True)
        outputs += tokenizer.batch_decode(
            model.generate(**inputs, max_length=length), skip_special_tokens=True
        )
    return outputs


def with_ctranslate2(folder: Path, lines: list[str]) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prefix = tokenizer.convert_ids_to_tokens(forced(folder))
    results = ctranslate2.Translator(str(folder), compute_type="float32").translate_batch(
        [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(lines).input_ids],
        [prefix] * len(lines), beam_size=1, max_batch_size=BATCH, max_decoding_length=len(prefix) + LENGTH,
    )  # fmt: skip
    ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
    return tokenizer.batch_decode(ids, skip_special_tokens=True)


def with_fairseq(folder: Path, lines: list[str], programs: Path) -> list[str]:
    """By the first command on the export's own card."""
    command = re.findall("^fairseq-interactive .*", (folder / "README.md").read_text(), re.MULTILINE)[
        0
    ].split()
    length = LENGTH + ("--decoder-langtok" in command)
    options = f"--beam 1 --max-len-b {length} --batch-size {BATCH} --buffer-size {len(lines) + BATCH} --cpu"
    printed = subprocess.run(
        [programs.resolve() / command[0], *command[1:], *options.split()], cwd=folder, check=True,
        input="\n".join(lines) + "\n", stdout=subprocess.PIPE, encoding="utf-8",
    ).stdout  # fmt: skip
    return re.findall(r"^D-\d+\t[^\t]*\t(.*)", printed, re.MULTILINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("input", type=Path, help="sentences in the model's source language")
    parser.add_argument("--lines", type=int, default=500)
    parser.add_argument("--fairseq", type=Path, help="the folder that has fairseq-interactive")
    arguments = parser.parse_args()
    lines = list(filter(None, read_lines(arguments.input)))[: arguments.lines]
    ours = Translator.load(arguments.model, precision="fp32").translate(
        lines, beam=1, max_length=LENGTH, raw=True
    )
    runners: dict[str, Callable[[Path, list[str]], list[str]]] = {
        "transformers": with_transformers,
        "ctranslate2": with_ctranslate2,
    }
    if arguments.fairseq:
        runners["fairseq"] = partial(with_fairseq, programs=arguments.fairseq)
    with tempfile.TemporaryDirectory() as scratch:
        for toolkit, run in runners.items():
            folder = Path(scratch, toolkit)
            export = ["creole-mt", "export", "--model", arguments.model, "--to", toolkit, "--out", folder]
            subprocess.run(export, check=True)
            same = sum(clean(theirs) == own for theirs, own in zip(run(folder, lines), ours, strict=True))
            print(f"{toolkit}: the same output on {same} of {len(lines)} lines", flush=True)


if __name__ == "__main__":
    main()
