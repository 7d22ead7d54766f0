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
_MASKED_SHARE = 0.15


class Rows(nn.Embedding):
    """Some rows of an embedding, looked up by their ids in the whole."""

    ids: Tensor
    places: Tensor

    def __init__(self, whole: nn.Embedding, ids: Tensor) -> None:
        super().__init__(len(ids), whole.embedding_dim, _weight=whole.weight.detach()[ids])
        places = torch.full([whole.num_embeddings], -1).index_copy_(0, ids, torch.arange(len(ids)))
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("places", places, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.places[input])


@contextmanager
def only_rows(model: Any, lines: Iterable[Sequence[int]]) -> Iterator[Rows]:
    """Meanwhile the model embeds only these lines' pieces. Two thirds of XLM-R is embedding."""
    whole = model.get_input_embeddings()
    rows = Rows(whole, torch.tensor(sorted(set(chain.from_iterable(lines)))))
    model.set_input_embeddings(rows)
    yield rows
    whole.weight.data[rows.ids.cpu()] = rows.weight.detach().cpu()
    model.set_input_embeddings(whole)


def batches(lines: Sequence[Sequence[int]], size: int, seed: int) -> Iterator[list[int]]:
    """Places of lines of like length, epoch after epoch."""
    generator = random.Random(seed)
    while True:
        pools = in_blocks(generator.sample(range(len(lines)), len(lines)), size * _BATCHES_SORTED_TOGETHER)
        ordered = (sorted(pool, key=lambda place: len(lines[place])) for pool in pools)
        epoch = [batch for pool in ordered for batch in in_blocks(pool, size)]
        yield from generator.sample(epoch, len(epoch))


class Updates:
    """AdamW, at a constant rate after a short warm-up."""

    def __init__(self, model: nn.Module, rate: float) -> None:
        self._parameters = list(model.parameters())
        self._optimizer = torch.optim.AdamW(self._parameters, rate, fused=True)
        self._warmup = torch.optim.lr_scheduler.LinearLR(self._optimizer, 1 / _WARMUP_STEPS, 1, _WARMUP_STEPS)

    def __call__(self, loss: Tensor) -> None:
        loss.backward()
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.step()
        self._warmup.step()
        self._optimizer.zero_grad()


def mask_pieces(ids: Tensor, ordinary: Tensor, mask: int, pieces: Tensor) -> tuple[Tensor, Tensor]:
    """BERT's noise: the ids that the model sees, and where it must tell the real ones. All are [B, T]."""
    draws = torch.rand(ids.shape, device=ids.device).masked_fill_(~ordinary, 2)
    chosen = ordinary & (draws <= draws.min().clamp(min=_MASKED_SHARE))  # never none
    kind = torch.rand(ids.shape, device=ids.device)
    others = pieces[torch.randint(len(pieces), ids.shape, device=ids.device)]
    noise = torch.where(kind < 0.8, mask, torch.where(kind < 0.9, others, ids))
    return torch.where(chosen, noise, ids), chosen
