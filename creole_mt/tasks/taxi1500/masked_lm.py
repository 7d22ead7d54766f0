"""Continued pretraining of an encoder as a masked language model (MLM), on a Bible."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from tqdm import tqdm

from creole_mt.tasks.understanding.pretrained import PretrainedEncoder, sliced_embedding
from creole_mt.utils.text import in_blocks

_BATCH_SIZE, _LEARNING_RATE, _WARMUP_STEPS = 16, 1e-4, 50
_BATCHES_SORTED_TOGETHER = 16
_MASK_PROBABILITY = 0.15


def continue_pretraining(encoder: PretrainedEncoder, texts: Sequence[str], steps: int) -> dict[str, Tensor]:
    """The encoder's new weights. It predicts among the texts' own pieces only, which is much faster."""
    torch.manual_seed(0)
    model, special = encoder.load(transformers.AutoModelForMaskedLM), encoder.tokenizer.all_special_ids
    rows = encoder.encode(texts)
    lines = [row["input_ids"] for row in rows]
    with sliced_embedding(model, [*lines, special]) as embedding:
        head = nn.Linear(embedding.embedding_dim, len(embedding.ids))
        head.weight, bias = embedding.weight, model.get_output_embeddings().bias
        head.bias.data = torch.zeros(len(embedding.ids)) if bias is None else bias.detach()[embedding.ids]
        model.set_output_embeddings(head)
        optimizer = torch.optim.AdamW(
            model.to(encoder.device).train().parameters(), _LEARNING_RATE, fused=True
        )
        warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / _WARMUP_STEPS, 1, _WARMUP_STEPS)
        for indices in tqdm(islice(_batches(lines), steps), "Masked-language training", steps, disable=None):
            batch = encoder.pad([rows[index] for index in indices])
            ids = batch["input_ids"]
            maskable = ~torch.isin(ids, ids.new_tensor(special))
            inputs, masked = mask_tokens(ids, maskable, encoder.tokenizer.mask_token_id, embedding.ids)
            logits = encoder.forward(model, {**batch, "input_ids": inputs})  # [B, T, sliced vocabulary]
            F.cross_entropy(logits[masked], embedding.row_of[ids[masked]]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            warmup.step()
            optimizer.zero_grad()
    return dict(model.base_model.state_dict())


def _batches(lines: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Indices of lines of similar length, epoch after epoch."""
    rng = random.Random(0)
    while True:
        buckets = in_blocks(rng.sample(range(len(lines)), len(lines)), _BATCH_SIZE * _BATCHES_SORTED_TOGETHER)
        ordered = (sorted(bucket, key=lambda index: len(lines[index])) for bucket in buckets)
        epoch = [batch for bucket in ordered for batch in in_blocks(bucket, _BATCH_SIZE)]
        yield from rng.sample(epoch, len(epoch))


def mask_tokens(ids: Tensor, maskable: Tensor, mask_id: int, vocabulary_ids: Tensor) -> tuple[Tensor, Tensor]:
    """BERT's masking: the model's input ids, and the positions that it must predict. Both are [B, T]."""
    draws = torch.rand(ids.shape, device=ids.device).masked_fill_(~maskable, 2)
    masked = maskable & (draws <= draws.min().clamp(min=_MASK_PROBABILITY))  # never none
    kind = torch.rand(ids.shape, device=ids.device)
    random_ids = vocabulary_ids[torch.randint(len(vocabulary_ids), ids.shape, device=ids.device)]
    noise = torch.where(kind < 0.8, mask_id, torch.where(kind < 0.9, random_ids, ids))
    return torch.where(masked, noise, ids), masked
