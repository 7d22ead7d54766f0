"""The parts that fine-tuning an encoder and masked-language training share."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from creole_mt.utils.text import in_blocks

_WARMUP_STEPS = 50
_BATCHES_SORTED_TOGETHER = 16
_MASK_PROBABILITY = 0.15


class SlicedEmbedding(nn.Embedding):
    """Some rows of an embedding, looked up by their ids in the whole."""

    ids: Tensor
    row_of: Tensor

    def __init__(self, whole: nn.Embedding, ids: Tensor) -> None:
        super().__init__(len(ids), whole.embedding_dim, _weight=whole.weight.detach()[ids])
        row_of = torch.full([whole.num_embeddings], -1).index_copy_(0, ids, torch.arange(len(ids)))
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("row_of", row_of, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.row_of[input])


@contextmanager
def sliced_embedding(model: Any, lines: Iterable[Sequence[int]]) -> Iterator[SlicedEmbedding]:
    """Meanwhile the model embeds only these lines' tokens. Two thirds of XLM-R is embedding."""
    whole = model.get_input_embeddings()
    rows = SlicedEmbedding(whole, torch.tensor(sorted(set(chain.from_iterable(lines)))))
    model.set_input_embeddings(rows)
    yield rows
    whole.weight.data[rows.ids.cpu()] = rows.weight.detach().cpu()
    model.set_input_embeddings(whole)


def length_bucketed_batches(lines: Sequence[Sequence[int]], size: int, seed: int) -> Iterator[list[int]]:
    """Indices of lines of similar length, epoch after epoch."""
    rng = random.Random(seed)
    while True:
        buckets = in_blocks(rng.sample(range(len(lines)), len(lines)), size * _BATCHES_SORTED_TOGETHER)
        ordered = (sorted(bucket, key=lambda index: len(lines[index])) for bucket in buckets)
        epoch = [batch for bucket in ordered for batch in in_blocks(bucket, size)]
        yield from rng.sample(epoch, len(epoch))


class ClippedAdamW:
    """AdamW with gradient clipping, at a constant learning rate after a linear warm-up."""

    def __init__(self, model: nn.Module, learning_rate: float) -> None:
        self._parameters = list(model.parameters())
        self._optimizer = torch.optim.AdamW(self._parameters, learning_rate, fused=True)
        self._warmup = torch.optim.lr_scheduler.LinearLR(self._optimizer, 1 / _WARMUP_STEPS, 1, _WARMUP_STEPS)

    def step(self, loss: Tensor) -> None:
        """The backward pass and one optimizer step."""
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        self._warmup.step()
        self._optimizer.zero_grad()


def mask_tokens(ids: Tensor, maskable: Tensor, mask_id: int, vocabulary_ids: Tensor) -> tuple[Tensor, Tensor]:
    """BERT's masking: the model's input ids, and the positions that it must predict. Both are [B, T]."""
    draws = torch.rand(ids.shape, device=ids.device).masked_fill_(~maskable, 2)
    masked = maskable & (draws <= draws.min().clamp(min=_MASK_PROBABILITY))  # never none
    kind = torch.rand(ids.shape, device=ids.device)
    random_ids = vocabulary_ids[torch.randint(len(vocabulary_ids), ids.shape, device=ids.device)]
    noise = torch.where(kind < 0.8, mask_id, torch.where(kind < 0.9, random_ids, ids))
    return torch.where(masked, noise, ids), masked
