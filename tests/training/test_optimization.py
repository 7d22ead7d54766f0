"""One optimizer step, however it is cut up, scaled or replayed."""

import random
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from creole_mt.backends.cuda_graphs import CudaGraphs
from creole_mt.config import TrainConfig
from creole_mt.model.attention import Dropout
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import DropoutRates, PackedSequences, Transformer
from creole_mt.tokenization.vocabulary import EOS, PAD
from creole_mt.training import loss
from creole_mt.training.data.sampler import pack
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.optim import Muon
from creole_mt.training.trainer import Optimization

CPU = torch.device("cpu")


def pairs(seed, count=12):
    draws = random.Random(seed)

    def sentence():
        return draws.choices(range(4, 40), k=draws.randrange(2, 20))

    return [([*sentence(), EOS], [EOS, *sentence(), EOS]) for _ in range(count)]


def started(device=CPU, dtype=torch.float32, **settings):
    torch.manual_seed(0)
    # Without dropout, R-Drop's two passes would agree, and its KL term would be zero.
    dropout = DropoutRates(0.3 if settings.get("r_drop") else 0.0)
    network = Transformer(ModelConfig(40, 1, 1, 16, 2, 32, "relu", 60), dropout)
    network.init_weights()
    if settings.get("r_drop"):
        network.embedding.weight.data *= 10  # nearly uniform predictions would agree too
    return network.to(device), Optimization(
        network, replace(TrainConfig(), **settings), dtype, ProcessGroup(device)
    )


def gradient(batches, dtype=torch.float32, scale=1.0):
    network, optimization = started(dtype=dtype)
    optimization.forward_backward(batches, 100, loss_scale=scale)
    return torch.cat(
        [parameter.grad.flatten() for parameter in network.parameters()]
    ), optimization.loss_and_gradient_norm()


def test_unequal_accumulated_and_padded_batches_give_one_batchs_gradient(kernels):
    every = pairs(0)
    torch.testing.assert_close(
        gradient([pack(every[:2]), pack(every[2:], few_shapes=True)]),
        gradient([pack(every)]),
        atol=1e-6,
        rtol=1e-4,
    )


def test_a_loss_scale_keeps_the_gradient_and_its_norm_in_fp16():
    (exact, results), (scaled, scaled_results) = (
        gradient([pack(pairs(0))], *options) for options in ((), (torch.float16, 1024.0))
    )
    assert (scaled / 1024 - exact).norm() < 0.02 * exact.norm()
    assert scaled_results == pytest.approx(results, rel=0.01)


@pytest.mark.parametrize("r_drop", [0, 5])
def test_bf16_gives_fp32s_gradient(kernels, r_drop, monkeypatch):
    def one_mask_for_all_tokens(dropout, x):  # bf16 pads the tokens, which would shift their masks
        return x * F.dropout(torch.ones(x.shape[-1]), dropout.p).to(x.dtype)

    monkeypatch.setattr(Dropout, "forward", one_mask_for_all_tokens)
    gradients = []
    for dtype in (torch.float32, torch.bfloat16):
        network, optimization = started(dtype=dtype, r_drop=r_drop)
        optimization.forward_backward([pack(pairs(0))], 100, bool(r_drop))
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]))
    assert (gradients[1] - gradients[0]).norm() < 0.05 * gradients[0].norm()


def test_torchs_bf16_products_keep_to_a_few_shapes(kernels, monkeypatch):
    monkeypatch.setattr("creole_mt.backends.cpu.linear._torch_uses_amx", lambda dtype: True)
    network, optimization = started(dtype=torch.bfloat16)
    heights = set()
    network.decoder.layers[0].feed_forward.register_forward_hook(lambda *call: heights.add(len(call[2])))
    for seed in range(20):
        optimization.forward_backward([pack(pairs(seed))], 100)
    assert len(heights) <= 3


def test_the_kl_term_of_these_tests_moves_the_gradient():
    gradients = []
    for alpha in (1e-9, 5):
        network, optimization = started(r_drop=alpha)
        optimization.forward_backward([pack(pairs(0))], 100, r_drop=True)
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in network.parameters()]))
    assert (gradients[1] - gradients[0]).norm() > 0.1 * gradients[0].norm()


def test_r_drop_is_the_papers_loss_and_gradient(kernels, monkeypatch):
    monkeypatch.setitem(loss._CHUNK_ROWS, "cpu", 50)
    torch.manual_seed(0)
    network = Transformer(ModelConfig(40, 1, 1, 16, 2, 32, "relu", 60), DropoutRates(0.3))
    batch = pack(pairs(0))

    def by_the_paper():
        rows = PackedSequences(*batch.source), PackedSequences(*batch.target[:3])
        passes = [loss._states(network, *rows, batch.target[3]) for _ in range(2)]
        p, q = (network.logits(states[labels != PAD]).log_softmax(1) for states, labels in passes)
        labels = passes[0][1][passes[0][1] != PAD]
        total = sum(F.cross_entropy(one, labels, label_smoothing=0.1, reduction="sum") for one in (p, q))
        divergence = sum(F.kl_div(*both, log_target=True, reduction="sum") for both in ((p, q), (q, p)))
        assert divergence > 0.1 * total
        return (total + 5 / 2 * divergence) / 2

    results = []
    for compute in (by_the_paper, lambda: loss.summed_loss(network, batch, 0.1, torch.float32, 5)):
        torch.manual_seed(1)
        value = compute()
        results.append((value, torch.autograd.grad(value, list(network.parameters()))))
    torch.testing.assert_close(*results, atol=2e-3, rtol=1e-3)


def test_sampled_pieces_give_the_whole_softmaxs_loss_and_gradient_on_average(kernels):
    torch.manual_seed(0)
    network = Transformer(ModelConfig(2_000, 1, 1, 16, 2, 32, "relu", 60))
    network.init_weights()
    # Far from the first ids, so that a label's place in a sample is not its id.
    batch = pack([(source, [50 * id if id > EOS else id for id in target]) for source, target in pairs(0)])

    def measure(sampled):
        value = loss.summed_loss(network, batch, 0.0, torch.float32, sampled_pieces=sampled)
        return value, torch.autograd.grad(value, network.embedding.weight)[0]

    whole, whole_gradient = measure(0)
    torch.testing.assert_close(measure(5_000), (whole, whole_gradient))
    values, gradients = map(torch.stack, zip(*(measure(200) for _ in range(60)), strict=True))
    assert gradients[0].any(dim=1).sum() < 300
    torch.testing.assert_close(values.mean(), whole, rtol=0.005, atol=0)
    assert (gradients.mean(dim=0) - whole_gradient).norm() < 0.05 * whole_gradient.norm()


def test_the_average_is_a_mean_and_then_exponential_and_leaves_training_alone():
    (network, optimization), (unaveraged, other) = started(average_steps=3), started()
    history = []
    for step in range(5):
        for one in (optimization, other):
            one.forward_backward([pack(pairs(step))], 100)
            one.optimizer_step(0.01)
        history.append(unaveraged.embedding.weight.detach().clone())
        with optimization.optimizers.ema_weights():
            average = network.embedding.weight.detach().clone()
    expected = 4 / 9 * sum(history[:3]) / 3 + 2 / 9 * history[3] + history[4] / 3
    torch.testing.assert_close(average, expected)
    assert torch.equal(network.embedding.weight, history[-1])


@pytest.mark.parametrize("shape", [(24, 8), (8, 24), (12, 8), (8, 12)])
def test_muon_matches_torchs(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    optimizers = [
        Muon([ours], torch.tensor(0.05), 0.1, torch.float32),
        torch.optim.Muon([theirs], lr=0.05, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(4):
        theirs.grad = torch.randn(shape)
        ours.grad = theirs.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # torch's is in bf16


class Tape(TorchDispatchMode):
    """A CUDA graph for a CPU: recording changes nothing, and a replay runs no Python of ours."""

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten, self.replays = [], [], 0

    def __torch_dispatch__(self, operation, _types, arguments=(), options=None):
        options = options or {}
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        assert not waits, f"{operation} would wait for a GPU"
        written = [
            options.get(formal.name, arguments[place : place + 1])
            for place, formal in enumerate(operation._schema.arguments)
            if formal.alias_info and formal.alias_info.is_write
        ]
        self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(written)]
        result = operation(*arguments, **options)
        if not operation.is_view and not str(operation).startswith("profiler"):
            self.calls.append((operation, arguments, options, () if written else result))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for operation, arguments, options, results in self.calls:
            fresh = operation(*arguments, **options)
            for place, value in zip(tree_leaves(results), tree_leaves(fresh), strict=False):
                if place is not None:
                    place.data.copy_(value)


@contextmanager
def recording(tape, *_):
    with torch.random.fork_rng([]), tape:
        yield
    for tensor, before in reversed(tape.overwritten):
        tensor.data.copy_(before)


def weights_after_steps(network, optimization, r_drop=False):
    for step in range(6):
        batches = [pack(pairs(2 * step + part), few_shapes=True) for part in range(2)]
        torch.manual_seed(step)
        optimization.forward_backward(batches, 200 + 10 * step, r_drop, 2.0**step)
        optimization.optimizer_step(1e-3 * (step + 1))
    return network.state_dict(), optimization.optimizers.state_dict(), optimization.loss_and_gradient_norm()


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adamw", "r_drop": 5, "average_steps": 3}])
def test_replayed_steps_never_wait_and_equal_plain_ones(monkeypatch, settings):
    monkeypatch.setenv("CREOLE_MT_KERNELS", "none")
    monkeypatch.setattr(Dropout, "forward", torch.nn.Dropout.forward)  # as on a GPU
    r_drop = "r_drop" in settings
    expected = weights_after_steps(*started(**settings), r_drop)
    network, optimization = started(**settings)
    for name in ("Stream", "current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, Mock())
    for name, stand_in in (("stream", nullcontext), ("CUDAGraph", Tape), ("graph", recording)):
        monkeypatch.setattr(torch.cuda, name, stand_in)
    optimization.graphs = CudaGraphs(CPU)
    torch.testing.assert_close(weights_after_steps(network, optimization, r_drop), expected)
    assert sum(tape.replays for tape, _ in optimization.graphs._recorded.values()) >= 18


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graphs_equal_plain_steps():
    runs = [started(torch.device("cuda:0"), cuda_graphs=wanted) for wanted in (True, False)]
    torch.testing.assert_close(*(weights_after_steps(*run) for run in runs), atol=1e-3, rtol=1e-3)
    assert runs[0][1].graphs._recorded
