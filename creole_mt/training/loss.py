"""Label-smoothed cross-entropy and R-Drop, without ever holding a whole batch's logits."""

import math
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parametrize

from creole_mt.backends.cpu import kernels_for
from creole_mt.model.spans import fits
from creole_mt.model.transformer import Rows, Transformer
from creole_mt.tokenization.vocabulary import PAD
from creole_mt.training.data.sampler import Batch

_CHUNK_ROWS = {"cpu": 512, "cuda": 4_096}
_CHUNK_LOGITS = 1 << 27
_ROUND_TO = 64  # tokens
_ROUND_PIECES = 256


def _loss_and_gradient(
    logits: Tensor, labels: Tensor, smoothing: float, r_drop: float
) -> tuple[Tensor, Tensor]:
    """Each label's loss [N] over all passes, and the gradient of `logits` [P, N, V], which it may use up."""
    kernels = kernels_for(logits.device)
    if kernels and logits.dtype != torch.float16:
        losses = torch.empty(len(labels), dtype=torch.float32)
        room = losses.new_empty(torch.get_num_threads(), 3, logits.shape[2])
        kernels.call(
            "cross_entropy", logits, logits.dtype == torch.bfloat16, *logits.shape, labels.contiguous(),
            float(smoothing), float(r_drop), losses, room,
        )  # fmt: skip
        return losses, logits
    logprobs, wanted = (
        logits.log_softmax(dim=2, dtype=torch.float32),
        labels.expand(logits.shape[:2])[..., None],
    )
    losses = ((smoothing - 1) * logprobs.gather(2, wanted) - smoothing * logprobs.mean(2, True)).sum(0)
    gaps = logprobs[0] - logprobs[1] if r_drop else None
    gradient = logprobs.exp_()
    if gaps is not None:
        # KL(p || q) + KL(q || p) is the mean gap under p less the mean gap under q.
        means, apart = (gradient * gaps).sum(dim=2, keepdim=True), gradient[0] - gradient[1]
        losses += r_drop / 2 * (means[0] - means[1])
        slopes = (gaps - means).mul_(gradient).add_(apart)
        gradient[0].add_(slopes[0], alpha=r_drop / 2)
        gradient[1].sub_(slopes[1], alpha=r_drop / 2)
    gradient.sub_(smoothing / logits.shape[2])
    gradient.scatter_add_(2, wanted, gradient.new_full(wanted.shape, smoothing - 1))
    return losses[:, 0], gradient.to(logits.dtype)


class _ProjectedCrossEntropy(torch.autograd.Function):
    """Projects states onto the embedding [V, D] a chunk at a time, taking the gradient as it goes.

    States are [P, N, D], from P = 2 passes under R-Drop and else from one. The loss is summed over both.
    """

    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        embedding: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        r_drop: float,
        with_gradient: bool,
    ) -> Tensor:
        weight = embedding.to(states.dtype)
        total = torch.zeros((), device=states.device)
        states_grad = torch.empty_like(states)
        embedding_grad = torch.zeros_like(embedding) if with_gradient and embedding.requires_grad else None
        passes, count, _ = states.shape
        size = min(_CHUNK_ROWS[states.device.type], _CHUNK_LOGITS // len(weight)) // passes
        room = states.new_empty(passes * min(size, count), len(weight))
        for rows in (slice(start, start + size) for start in range(0, count, size)):
            chunk, real = states[:, rows].flatten(0, 1), labels[rows] != PAD
            logits = torch.mm(chunk, weight.T, out=room[: len(chunk)])
            if bias is not None:
                logits.add_(bias)
            losses, grad = _loss_and_gradient(
                logits.unflatten(0, (passes, -1)), labels[rows], smoothing, r_drop
            )
            total += (losses * real).sum()
            grad, real = grad.flatten(0, 1), real.repeat(passes)[:, None]
            if with_gradient:
                states_grad[:, rows] = ((grad @ weight) * real).unflatten(0, (passes, -1))
            if embedding_grad is not None and grad.dtype == embedding_grad.dtype:
                embedding_grad.addmm_(grad.T, chunk * real)
            elif embedding_grad is not None:
                embedding_grad += grad.T @ (chunk * real)
        ctx.save_for_backward(states_grad, embedding_grad)
        return total

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gradients = (None if gradient is None else gradient * scale for gradient in ctx.saved_tensors)
        return *gradients, None, None, None, None, None


def _states(network: Transformer, source: Rows, target: Rows, labels: Tensor) -> tuple[Tensor, Tensor]:
    """States [N, D] and their labels [N]. A GPU keeps the padding, so that shapes stay the same."""
    kernels = kernels_for(labels.device)
    longest = max(source.tokens.shape[1], target.tokens.shape[1])
    if not kernels or not fits(network.config, longest):
        return network(source, target).flatten(0, 1), labels.flatten()
    labels, source, target = labels[target.sentences != 0], source.unpadded(), target.unpadded()
    predicted = (labels != PAD).nonzero().flatten()
    labels = labels[predicted]
    if torch.is_autocast_enabled("cpu"):
        # oneDNN keeps a plan for each shape of 16-bit product: ever new ones are slow, and take gigabytes.
        source, target, spare = _filled(source), _filled(target), -len(labels) % _ROUND_TO
        predicted, labels = F.pad(predicted, (0, spare)), F.pad(labels, (0, spare), value=PAD)
    return network.forward_unpadded(source, target, kernels).index_select(0, predicted), labels


def _filled(row: Rows) -> Rows:
    """With one more sentence, all padding, that brings it to a round length."""
    spare = _ROUND_TO - len(row.tokens) % _ROUND_TO
    positions = torch.cat([row.positions, torch.arange(spare).clamp(max=1)])
    return Rows(F.pad(row.tokens, (0, spare), value=PAD), positions, F.pad(row.sentences, (0, spare)))


def _sample_pieces(labels: Tensor, pieces: int, others: int) -> tuple[Tensor, Tensor]:
    """The labels' pieces and at least `others` more [S], in order, and what to add to their logits [S].

    Each one drawn stands for several, so the softmax's denominator is right on average (Jean et al. 2015).
    """
    own = torch.zeros(pieces, dtype=torch.bool).index_fill_(0, labels, True)
    own[: PAD + 1] = True  # so that padding keeps its id
    count = int(own.sum())
    total = min(pieces, math.ceil((count + others) / _ROUND_PIECES) * _ROUND_PIECES)
    chosen = (torch.rand(pieces) + 2 * own).topk(total, sorted=False).indices.sort().values
    return chosen, ~own[chosen] * math.log(max(1, pieces - count) / max(1, total - count))


def summed_loss(
    network: Transformer,
    batch: Batch,
    smoothing: float,
    dtype: torch.dtype,
    r_drop: float = 0.0,
    sampled_pieces: int = 0,
) -> Tensor:
    """The loss summed over the batch's labels. Matrix products run in `dtype`; weights stay fp32.

    `r_drop` is the alpha of Liang et al. 2021. Their loss is halved, to keep to one pass's size.
    """
    with parametrize.cached():  # a partly frozen embedding is put together once
        embedding, bias = network.embedding.weight, network.output_bias
        device = embedding.device
        source, (*target, labels) = (side.to(device) for side in batch)
        with torch.autocast(device.type, dtype) if dtype != torch.float32 else nullcontext():
            passes = [_states(network, Rows(*source), Rows(*target), labels) for _ in range(1 + bool(r_drop))]
    states, labels = torch.stack([states for states, _ in passes]).to(dtype), passes[0][1]
    if sampled_pieces and device.type == "cpu":  # a GPU gains little, and would wait for the count
        chosen, shift = _sample_pieces(labels, len(embedding), sampled_pieces)
        embedding, labels = embedding.index_select(0, chosen), torch.searchsorted(chosen, labels)
        bias = shift if bias is None else shift + bias[chosen]
    return _ProjectedCrossEntropy.apply(
        states, embedding, bias, labels, smoothing, r_drop, torch.is_grad_enabled()
    ) / len(passes)
