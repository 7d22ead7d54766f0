"""Label-smoothed cross-entropy and R-Drop, without ever holding a whole batch's logits.

Shapes: P passes (two under R-Drop, else one), N labels, D width, V tokens.
"""

import math
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parametrize

from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.backends.cpu.linear import matmul_kernels
from creole_mt.model.transformer import PackedSequences, Transformer
from creole_mt.tokenization.vocabulary import PAD
from creole_mt.training.data.sampler import Batch

_CHUNK_ROWS = {"cpu": 512, "cuda": 4_096}
_CHUNK_LOGITS = 1 << 27
_TOKEN_MULTIPLE = 64
_SAMPLE_MULTIPLE = 256


def _loss_and_gradient(
    logits: Tensor, labels: Tensor, smoothing: float, r_drop: float
) -> tuple[Tensor, Tensor]:
    """Each label's loss [N] over all passes, and the gradient of `logits` [P, N, V], which it may reuse."""
    kernels = kernels_for(logits.device)
    if kernels and logits.dtype != torch.float16:
        return kernels.cross_entropy(logits, labels.contiguous(), smoothing, r_drop), logits
    logprobs = logits.log_softmax(dim=2, dtype=torch.float32)
    targets = labels.expand(logits.shape[:2])[..., None]
    losses = ((smoothing - 1) * logprobs.gather(2, targets) - smoothing * logprobs.mean(2, True)).sum(0)
    log_ratios = logprobs[0] - logprobs[1] if r_drop else None
    gradient = logprobs.exp_()
    if log_ratios is not None:
        # KL(p || q) + KL(q || p) is the mean of log(p / q) under p, less its mean under q.
        means, difference = (gradient * log_ratios).sum(dim=2, keepdim=True), gradient[0] - gradient[1]
        losses += r_drop / 2 * (means[0] - means[1])
        kl_grads = (log_ratios - means).mul_(gradient).add_(difference)
        gradient[0].add_(kl_grads[0], alpha=r_drop / 2)
        gradient[1].sub_(kl_grads[1], alpha=r_drop / 2)
    gradient.sub_(smoothing / logits.shape[2])
    gradient.scatter_add_(2, targets, gradient.new_full(targets.shape, smoothing - 1))
    return losses[:, 0], gradient.to(logits.dtype)


class _ProjectedCrossEntropy(torch.autograd.Function):
    """Fused output projection and cross-entropy, which takes the gradient a chunk of labels at a time.

    States are [P, N, D], and the embedding [V, D]. The loss is summed over the passes.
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
        dtype = states.dtype
        weight, kernels = embedding.to(dtype), matmul_kernels(states.device, dtype)
        total = torch.zeros((), device=states.device)
        grad_states = torch.empty_like(states)
        grad_embedding = torch.zeros_like(embedding) if with_gradient and embedding.requires_grad else None
        passes, count, _ = states.shape
        size = min(_CHUNK_ROWS[states.device.type], _CHUNK_LOGITS // len(weight)) // passes
        buffer = states.new_empty(passes * min(size, count), len(weight))
        for rows in (slice(start, start + size) for start in range(0, count, size)):
            chunk, real = states[:, rows].flatten(0, 1), labels[rows] != PAD
            if kernels:
                logits = kernels.matmul(chunk, weight.T, dtype, buffer[: len(chunk)], bias=bias)
            else:
                logits = torch.mm(chunk, weight.T, out=buffer[: len(chunk)])
                logits = logits if bias is None else logits.add_(bias)
            losses, grad = _loss_and_gradient(
                logits.unflatten(0, (passes, -1)), labels[rows], smoothing, r_drop
            )
            total += (losses * real).sum()
            grad, real = grad.flatten(0, 1), real.repeat(passes)[:, None]
            if with_gradient:
                product = (
                    kernels.matmul(grad, weight, dtype, torch.empty_like(chunk)) if kernels else grad @ weight
                )
                grad_states[:, rows] = (product * real).unflatten(0, (passes, -1))
            if grad_embedding is None:
                continue
            if kernels:
                kernels.matmul(grad.T, chunk * real, dtype, grad_embedding, addend=grad_embedding)
            elif grad.dtype == grad_embedding.dtype:
                grad_embedding.addmm_(grad.T, chunk * real)
            else:
                grad_embedding += grad.T @ (chunk * real)
        ctx.save_for_backward(grad_states, grad_embedding)
        return total

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gradients = (None if gradient is None else gradient * grad_output for gradient in ctx.saved_tensors)
        return *gradients, None, None, None, None, None


def _states(
    network: Transformer, source: PackedSequences, target: PackedSequences, labels: Tensor
) -> tuple[Tensor, Tensor]:
    """Decoder states [N, D] and their labels [N]. A GPU keeps the padding, so that shapes stay the same."""
    kernels = network.varlen_kernels(max(source.tokens.shape[1], target.tokens.shape[1]))
    if not kernels:
        return network(source, target).flatten(0, 1), labels.flatten()
    labels, source, target = labels[target.segment_ids != 0], source.unpadded(), target.unpadded()
    predicted = (labels != PAD).nonzero().flatten()
    labels = labels[predicted]
    if torch.is_autocast_enabled("cpu") and not matmul_kernels(
        network.device, torch.get_autocast_dtype("cpu")
    ):
        # oneDNN keeps a plan for each shape of 16-bit product: ever new ones are slow, and take gigabytes.
        source, target, padding = (
            _pad_to_multiple(source),
            _pad_to_multiple(target),
            -len(labels) % _TOKEN_MULTIPLE,
        )
        predicted, labels = F.pad(predicted, (0, padding)), F.pad(labels, (0, padding), value=PAD)
    return network.forward_varlen(source, target, kernels).index_select(0, predicted), labels


def _pad_to_multiple(row: PackedSequences) -> PackedSequences:
    """An unpadded row with one more sentence, all padding, that brings it to a round length."""
    padding = _TOKEN_MULTIPLE - len(row.tokens) % _TOKEN_MULTIPLE
    positions = torch.cat([row.positions, torch.arange(padding).clamp(max=1)])
    return PackedSequences(
        F.pad(row.tokens, (0, padding), value=PAD), positions, F.pad(row.segment_ids, (0, padding))
    )


def _sample_vocabulary(labels: Tensor, vocab_size: int, others: int) -> tuple[Tensor, Tensor]:
    """Sampled softmax (Jean et al. 2015): the labels' tokens and at least `others` more [S], in order.

    Also gives a correction [S] for their logits. Each token drawn stands for several, so that the softmax's
    denominator is right on average.
    """
    is_label = torch.zeros(vocab_size, dtype=torch.bool).index_fill_(0, labels, True)
    is_label[: PAD + 1] = True  # so that padding keeps its id
    count = int(is_label.sum())
    total = min(vocab_size, math.ceil((count + others) / _SAMPLE_MULTIPLE) * _SAMPLE_MULTIPLE)
    chosen = (torch.rand(vocab_size) + 2 * is_label).topk(total, sorted=False).indices.sort().values
    return chosen, ~is_label[chosen] * math.log(max(1, vocab_size - count) / max(1, total - count))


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
    device, bias = network.device, network.output_bias
    source, (*target, labels) = (side.to(device) for side in batch)
    with torch.autocast(device.type, dtype) if dtype != torch.float32 else nullcontext():
        passes = [
            _states(network, PackedSequences(*source), PackedSequences(*target), labels)
            for _ in range(1 + bool(r_drop))
        ]
    states, labels = torch.stack([states for states, _ in passes]).to(dtype), passes[0][1]
    if sampled_pieces and device.type == "cpu":  # a GPU gains little, and would wait for the count
        chosen, correction = _sample_vocabulary(labels, network.config.vocab_size, sampled_pieces)
        labels, bias = (
            torch.searchsorted(chosen, labels),
            correction if bias is None else correction + bias[chosen],
        )
        table = network.embedding
        embedding = (
            table(chosen) if parametrize.is_parametrized(table) else table.weight.index_select(0, chosen)
        )
    else:
        embedding = network.embedding.weight
    return _ProjectedCrossEntropy.apply(
        states, embedding, bias, labels, smoothing, r_drop, torch.is_grad_enabled()
    ) / len(passes)
