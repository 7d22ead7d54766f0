"""Takes a model of mBART-50's shape and vocabulary, with random weights, through the recipe.

python benchmarks/mbart_shape.py data/bible-hat-eng WORK [train options]

It compares token ids with transformers', then trains, resumes and decodes, and gives each stage's peak
memory. XLM-R's SentencePiece file is mBART-50's. WORK needs 15 GB of disk. Linux only.
"""

import argparse
import json
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import transformers
from huggingface_hub import hf_hub_download
from measuring import stage

from creole_mt.data.corpus import Corpus
from creole_mt.interop.from_tokenizer import open_tokenizer, read_tokenizer
from creole_mt.utils.text import write_lines

RECIPE = Path(__file__).resolve().parent.parent / "recipes/creolem2m/train.sh"
TOKENS = 250_054
HELD_OUT = 4  # lines; random weights write to the length limit, which is slow


def make_parent(folder: Path) -> None:
    config = transformers.MBartConfig(vocab_size=TOKENS, activation_function="relu", scale_embedding=True)
    transformers.MBartForConditionalGeneration(config).save_pretrained(folder)
    shutil.copy(hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"), folder)
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "MBart50Tokenizer"}))


def compare_ids(corpus: Corpus, parent: Path) -> None:
    tokenizer = open_tokenizer(parent, str(parent))
    vocabulary, _ = read_tokenizer(tokenizer, parent, str(parent), TOKENS, None)
    pair = corpus.pairs[0]
    vocabulary = vocabulary.with_language_tags({pair.src: "fr_XX"})
    for direction, lines in zip((pair, pair.reverse), corpus.read("train", pair), strict=True):
        tokenizer.src_lang = vocabulary.language_tags[direction.src]
        ours = (vocabulary.source_ids(ids, direction) for ids in vocabulary.encode(lines))
        same = sum(one == other for one, other in zip(ours, tokenizer(lines).input_ids, strict=True))
        print(
            f"{direction.src}: the same ids as transformers on {same:,} of {len(lines):,} lines", flush=True
        )


def shorten(corpus: Corpus, folder: Path) -> None:
    """All of training, and a few dev lines to validate and to score on."""
    pair = corpus.pairs[0]
    folder.mkdir(exist_ok=True)
    for code, train, dev in zip(pair, corpus.read("train", pair), corpus.read("dev", pair), strict=True):
        write_lines(folder / f"train.{pair}.{code}", train)
        write_lines(folder / f"dev.{code}", dev[:HELD_OUT])
        write_lines(folder / f"test.{code}", dev[HELD_OUT : 2 * HELD_OUT])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path, help="a Creole with English")
    parser.add_argument("work", type=Path)
    arguments, options = parser.parse_known_args()
    corpus, parent, short = Corpus(arguments.corpus), arguments.work / "parent", arguments.work / "corpus"
    if not (parent / "tokenizer_config.json").exists():
        # In a process of its own: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as worker:
            worker.submit(make_parent, parent).result()
            worker.submit(compare_ids, corpus, parent).result()
    shorten(corpus, short)
    pair = corpus.pairs[0]
    with tempfile.TemporaryDirectory(dir=arguments.work) as run:
        recipe = ["bash", RECIPE, *pair, "--data", short, "--init", parent, "--out", run, *options]
        stage("load, train 2 steps, validate, score", *recipe, "--max-steps", 2)
        stage("resume, train 2 more, validate, score", *recipe, "--max-steps", 4)
        stage("decode", "creole-mt", "decode", "--model", run, "--input", short / f"dev.{pair.src}")


if __name__ == "__main__":
    main()
