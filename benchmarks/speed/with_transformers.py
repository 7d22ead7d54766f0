"""transformers, from tokens to tokens. Its training batches are made in advance, of like lengths."""

import random
from collections.abc import Sequence
from itertools import cycle

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
from worker import Job, Search, Steps, in_batches, serve

PAD = 1


def _padded(rows: Sequence[Sequence[str]], ids: dict[str, int], device: str) -> torch.Tensor:
    return pad_sequence([torch.tensor([ids[token] for token in row]) for row in rows], True, PAD).to(device)


def searcher(job: Job) -> Search:
    ids = AutoTokenizer.from_pretrained(job.model).get_vocab()
    names = {index: token for token, index in ids.items()}
    model = AutoModelForSeq2SeqLM.from_pretrained(job.model, dtype=getattr(torch, job.precision))
    model.to(job.device).generation_config.bad_words_ids = None  # our rule, which would slow it
    torch.backends.cuda.enable_cudnn_sdp(job.cudnn)

    def search_batch(lines: Sequence[int]) -> list[list[list[str]]]:
        tokens = _padded([job.sources[line] for line in lines], ids, job.device)
        found = model.generate(
            tokens, attention_mask=tokens != PAD, num_beams=job.beam, num_return_sequences=job.nbest,
            min_length=len(job.prefix) + (job.length or 1), max_length=len(job.prefix) + job.limits[lines[0]],
            early_stopping=True,
        )  # fmt: skip
        return [
            [[names[n] for n in row] for row in own] for own in found.unflatten(0, (len(lines), -1)).tolist()
        ]

    return in_batches(job, search_batch)


def _batches(job: Job) -> list[list[list[list[str]]]]:
    batches: list[list[list[list[str]]]] = [[]]
    for pair in sorted(job.pairs, key=lambda pair: max(map(len, pair))):
        if (len(batches[-1]) + 1) * max(map(len, pair)) > job.batch:
            batches.append([])
        batches[-1].append(pair)
    return random.Random(job.seed).sample(batches, len(batches))


def trainer(job: Job) -> Steps:
    ids = AutoTokenizer.from_pretrained(job.model).get_vocab()
    dropout = {"attention_dropout": job.inner_dropout, "activation_dropout": job.inner_dropout}
    model = AutoModelForSeq2SeqLM.from_pretrained(job.model, dropout=job.dropout, **dropout)
    optimizer = torch.optim.AdamW(model.to(job.device).train().parameters(), job.rate, fused=True)
    torch.backends.cuda.enable_cudnn_sdp(job.cudnn)
    ready = [
        (
            _padded([source for source, _ in batch], ids, job.device),
            _padded([[job.prefix[0], *target] for _, target in batch], ids, job.device),
            sum(len(target) for _, target in batch),
        )
        for batch in _batches(job)
    ]
    for source, target, tokens in cycle(ready):
        with torch.autocast(job.device, torch.bfloat16, enabled=job.precision == "bfloat16"):
            logits = model(source, source != PAD, target[:, :-1], use_cache=False).logits.flatten(0, 1)
            loss = F.cross_entropy(logits, target[:, 1:].flatten(), ignore_index=PAD, label_smoothing=0.1)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        yield tokens


if __name__ == "__main__":
    serve(searcher, trainer)
