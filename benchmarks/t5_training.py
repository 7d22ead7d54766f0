"""How many Gullah verses a second flan-t5-small is fine-tuned on, here and by stock transformers.

python benchmarks/t5_training.py [STEPS] > t5-training.json

Both have the same threads, frozen embeddings, AdamW and about 1,024 tokens a batch. Ours has its defaults, so
it adds pieces and samples its softmax. transformers gets batches of like lengths, made in advance, and runs
in each precision. Time is the process's CPU time over its threads, after a few steps that are not counted.
"""

import json
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from creole_mt import TrainProgress, prepare, train
from creole_mt.backends.device import has_native_bf16
from creole_mt.utils.text import read_lines

PARENT, BATCH_TOKENS, UNTIMED = "google/flan-t5-small", 1_024, 4


def now() -> float:
    return time.process_time() / torch.get_num_threads()


def ours(corpus: Path, verses: int, steps: int) -> float:
    marks: list[tuple[float, float]] = []

    def mark(progress: TrainProgress) -> bool:
        if progress.loss is not None:
            marks.append((progress.epoch * verses, now()))
        return len(marks) >= UNTIMED + steps

    train(data=corpus, out=corpus.with_name("run"), init=PARENT, device="cpu", dev_lines=1, callback=mark)
    (first, began), (last, ended) = marks[UNTIMED - 1], marks[-1]
    return (last - first) / (ended - began)


def stock(pairs: list[tuple[str, str]], steps: int, bf16: bool) -> float:
    tokenizer, model = AutoTokenizer.from_pretrained(PARENT), AutoModelForSeq2SeqLM.from_pretrained(PARENT)
    model.shared.requires_grad_(False), model.lm_head.requires_grad_(False)
    optimizer = torch.optim.AdamW(
        [one for one in model.train().parameters() if one.requires_grad], fused=True
    )
    lengths = map(len, tokenizer([source for source, _ in pairs]).input_ids)
    batches: list[list[tuple[str, str]]] = [[]]
    for length, pair in sorted(zip(lengths, pairs, strict=True)):
        if (len(batches[-1]) + 1) * length > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(pair)
    # Evenly spaced batches stand for the whole corpus.
    timed = [batches[(2 * index + 1) * len(batches) // (2 * steps)] for index in range(steps)]
    sides = (
        map(list, zip(*batch, strict=True)) for batch in [*random.Random(1).sample(batches, UNTIMED), *timed]
    )
    ready = [tokenizer(src, text_target=tgt, padding=True, return_tensors="pt") for src, tgt in sides]
    began = 0.0
    for step, inputs in enumerate(ready):
        began = now() if step == UNTIMED else began
        inputs["labels"][inputs["labels"] == tokenizer.pad_token_id] = -100
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            model(**inputs, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return sum(map(len, timed)) / (now() - began)


def main(steps: int) -> None:
    with TemporaryDirectory() as work:
        corpus = Path(work, "corpus")
        prepare(pair="gul-eng", dataset="bible", out=corpus)
        pairs = list(
            zip(*(read_lines(corpus / f"train.gul-eng.{code}") for code in ("gul", "eng")), strict=True)
        )
        speed = ours(corpus, len(pairs), steps)
    has_bf16 = has_native_bf16(torch.device("cpu"))
    rows = [(f"creole-mt, {'bf16' if has_bf16 else 'fp32'}", speed)]
    rows += [
        (f"transformers, {name}", stock(pairs, steps, name == "bf16"))
        for name in ("bf16", "fp32")[not has_bf16 :]
    ]
    table = [
        {"Trainer": name, "Verses a second": round(one, 1), "Our lead": round(speed / one, 2)}
        for name, one in rows
    ]
    print(json.dumps(table, indent=1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 12)
