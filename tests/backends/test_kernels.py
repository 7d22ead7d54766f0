"""Each CPU kernel against plain torch."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from creole_mt.backends.cpu import fused
from creole_mt.backends.cpu.quantization import (
    Int8Linear,
    PackedInt8Linear,
    quantize,
    quantize_linear,
    weight_scales,
)
from creole_mt.backends.cpu.varlen import VarlenMask
from creole_mt.model.attention import attend_varlen, dropout_mask
from creole_mt.model.config import ModelConfig
from creole_mt.model.int8_network import fuse
from creole_mt.model.placement import Placement
from creole_mt.model.transformer import PackedSequences, Transformer, expand_logits

SEEDS = st.integers(0, 9_999)
SCALES = st.sampled_from([None, 0.2])


@pytest.fixture
def compiled(kernels):
    return kernels or pytest.skip("torch is the oracle here")


@given(
    SEEDS, st.lists(st.tuples(st.integers(1, 70), st.integers(1, 70)), min_size=1, max_size=4),
    st.sampled_from([3, 8, 20, 64]), st.integers(1, 3), st.booleans(), st.sampled_from([0, 0.3]), SCALES,
)  # fmt: skip
def test_varlen_attention_and_its_gradient(compiled, seed, sizes, head_size, heads, causal, dropout, scale):
    q_lens, kv_lens = ([size[0 if causal else side] for size in sizes] for side in (0, 1))
    torch.manual_seed(seed)
    queries = torch.randn(sum(q_lens), heads, head_size, requires_grad=True)
    memory = torch.randn(sum(kv_lens), 2, heads, head_size, requires_grad=True)
    cu_seqlens = [torch.tensor([0, *lengths]).cumsum(0) for lengths in (q_lens, kv_lens)]
    torch.manual_seed(seed)
    mask = VarlenMask(compiled, *cu_seqlens, causal)
    found = attend_varlen([queries[:, None], memory], mask, scale, None, dropout)

    torch.manual_seed(seed)
    kept = dropout_mask(dropout, (sum(q_lens), heads, max(kv_lens)), torch.float32)
    parts = zip([queries, *memory.unbind(1), kept], (q_lens, kv_lens, kv_lens, q_lens), strict=True)
    expected = []
    for q, k, v, keep in zip(*(part.transpose(0, 1).split(n, dim=1) for part, n in parts), strict=True):
        scores = q @ k.mT * (scale or 1 / math.sqrt(head_size))
        if causal:
            scores = scores + torch.full_like(scores, -math.inf).triu(1)
        expected.append((scores.softmax(2) * keep[:, :, : k.shape[1]]) @ v)
    grad_output = torch.randn_like(found)
    ours, theirs = (
        (output, *torch.autograd.grad(output, [queries, memory], grad_output, retain_graph=True))
        for output in (found, torch.cat(expected, dim=1).transpose(0, 1))
    )
    torch.testing.assert_close(ours, theirs, atol=5e-5, rtol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.bfloat16, 1e-2)])
def test_rms_norm_and_geglu_and_their_gradients(kernels, dtype, tolerance):
    torch.manual_seed(0)
    x = (torch.randn(5, 9, 96) * torch.logspace(-3, 2, 9)[:, None]).to(dtype).requires_grad_()
    weight = torch.randn(96).to(dtype).float().requires_grad_()
    exact = x.double()
    cases = [
        (fused.rms_norm(x, weight, 1e-6), exact * (exact.square().mean(2, True) + 1e-6).rsqrt() * weight),
        (fused.geglu(x), F.gelu(exact[..., :48], approximate="tanh") * exact[..., 48:]),
    ]
    for (found, expected), inputs in zip(cases, ([x, weight], [x]), strict=True):
        grad_output = torch.randn_like(found)
        ours, theirs = (
            (one, *torch.autograd.grad(one, inputs, grad_output.to(one.dtype), retain_graph=True))
            for one in (found, expected)
        )
        for one, other in zip(ours, theirs, strict=True):
            size = other.double().abs().amax(dim=-1, keepdim=True)
            torch.testing.assert_close(one.double() / size, other.double() / size, atol=tolerance, rtol=0)


@given(SEEDS, st.integers(1, 9), st.integers(1, 40), st.sampled_from([1, 7, 64, 150]), SCALES)
def test_paged_attention_writes_its_slots_and_reads_them(compiled, seed, rows, kv_len, head_size, scale):
    torch.manual_seed(seed)
    queries, keys, values = torch.randn(rows, 3, 2, head_size).unbind(1)
    pool, new_slots = torch.randn(2, 10 + rows, 2, head_size), 10 + torch.randperm(rows)
    slot_table = torch.cat([torch.randint(10, (rows, kv_len - 1)), new_slots[:, None]], dim=1)
    written = pool.clone()
    written[:, new_slots, 0], written[:, new_slots, 1] = keys.transpose(0, 1), values.transpose(0, 1)
    found = compiled.paged_attention(queries, keys, values, pool, slot_table, scale)
    assert torch.equal(pool, written)
    past = written[:, slot_table]  # [H, rows, kv_len, 2, Dh]
    scores = torch.einsum("rhd,hrtd->hrt", queries, past[..., 0, :]) * (scale or head_size**-0.5)
    expected = torch.einsum("hrt,hrtd->rhd", scores.softmax(2), past[..., 1, :])
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=1e-4)


@given(SEEDS, st.integers(1, 60), st.sampled_from([16, 48, 256]), st.integers(1, 150), st.booleans())
def test_int8_products_are_off_by_rounding_alone(kernels, seed, rows, depth, columns, with_bias):
    torch.manual_seed(seed)
    x, weight = torch.randn(rows, depth) * 10 ** torch.randn(rows, 1), torch.randn(columns, depth)
    x[0], weight[0] = 3, 1  # no spread; and the largest sums, which must not saturate
    x[-1, 1:] = x[-1].max()
    bias = torch.randn(columns) if with_bias else None
    packed = bool(kernels and kernels.panel_width)
    layer = PackedInt8Linear(weight, bias, kernels) if packed else Int8Linear(weight, bias)

    def quantized(values, low, scale):
        return low + scale * ((values - low) / scale.clamp(min=1e-30)).round()

    low, high = x.aminmax(dim=1, keepdim=True)
    scales = weight_scales(weight, packed and kernels.sums_in_int16)[:, None]
    assert (scales < weight.abs().amax(1, True) / 15).all()
    expected = F.linear(quantized(x, low, (high - low) / 255), quantized(weight, 0, scales), bias)
    # An input on the edge between two quantized values may fall either way.
    slack = (high - low) / 255 * weight.abs().max() * 2 + 1e-5 * depth * x.abs().amax(1, True) + 1e-5
    assert ((layer(x) - expected).abs() <= slack).all()
    assert torch.equal(layer(x)[-1:], layer(x[-1:]))


def in_int8(network):
    quantize(network)
    network.output_projection = quantize_linear(network.embedding.weight, network.output_bias)
    return network


@torch.no_grad()
def test_in_int8_a_sentence_has_the_same_bits_in_any_batch(kernels):
    torch.manual_seed(0)
    network = Transformer(ModelConfig(30, 2, 1, 64, 2, 32, "relu", 60)).eval()
    fuse(in_int8(network))
    sources = [torch.randint(4, 30, (length,)).tolist() for length in range(3, 50, 2)]

    def logits(batch):
        decoder, tokens = network.start_decoding(batch, [2]), torch.full((len(batch), 1), 7)
        return torch.cat([decoder.start(), expand_logits(decoder.step(tokens))], dim=1)

    assert torch.equal(logits(sources), torch.cat([logits([ids]) for ids in sources]))


@torch.no_grad()
def test_in_int8_embeddings_stay_in_bf16_and_give_what_their_fp32_copies_do(kernels):
    def logits(dtype):
        torch.manual_seed(0)
        config = ModelConfig(5_000, 1, 1, 32, 2, 32, "relu", 20, tied=False, output_bias=True)
        network = Transformer(config).bfloat16().to(dtype)
        Placement.choose("cpu", "int8").apply(network)
        assert network.source_embedding.weight.dtype == dtype
        states = network(*map(PackedSequences.padded, ([[4_999, 2]], [[2, 7]])))
        return network.start_decoding([[4_999, 2]], [2, 7]).start(), network.logits(states)

    torch.testing.assert_close(logits(torch.bfloat16), logits(torch.float32), atol=0, rtol=0)


@pytest.mark.parametrize("pre_norm", [True, False])
@torch.no_grad()
def test_long_decoding_with_heads_of_64_equals_one_whole_pass(kernels, pre_norm):
    torch.manual_seed(0)
    network = Transformer(ModelConfig(30, 1, 2, 128, 2, 32, "relu", 60, pre_norm=pre_norm)).eval()
    sources, targets = [[5, 6, 2], [*range(4, 25), 2]], torch.randint(4, 30, (2, 59))
    targets[:, 0] = 2
    expected = network.logits(
        network(PackedSequences.padded(sources), PackedSequences.padded(targets.tolist()))
    )
    decoder = network.start_decoding(sources, [2])
    found = [decoder.start()]
    for step in targets.T[1:]:
        decoder.reorder(torch.arange(2), torch.zeros((2, 1), dtype=torch.long))
        found.append(expand_logits(decoder.step(step[:, None])))
    torch.testing.assert_close(torch.cat(found, dim=1), expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"activation": "gelu", "pre_norm": False, "tied": False, "output_bias": True},
        {"activation": "swish", "head_size": 8, "embedding_norm": False, "scale_embedding": False},
        {"activation": "gelu_tanh", "gated": True, "rms_norm": True, "linear_bias": False,
         "attention_scale": 0.5, "relative_buckets": 4, "relative_max_distance": 8, "scale_output": True},
    ],
)  # fmt: skip
@torch.no_grad()
def test_a_whole_int8_network_is_its_parts_in_turn(compiled, switches):
    if not compiled.panel_width:
        pytest.skip("this build has no int8 kernel")
    torch.manual_seed(0)
    network = Transformer(replace(ModelConfig(30, 2, 2, 32, 2, 48, "relu", 20), **switches)).eval()
    for weights in network.state_dict().values():
        weights.normal_(std=0.3)
    in_int8(network)
    # These are too many tokens to encode at once.
    sources = [torch.randint(4, 30, (length,)).tolist() for length in (*range(1, 21), *[19] * 12)]
    steps = torch.randint(4, 30, (5, len(sources), 4))

    def logits():
        decoder = network.start_decoding(sources, [2])
        decoder.start()
        for number, tokens in enumerate(steps):
            decoder.reorder(torch.arange(len(sources)), tokens % (4 if number else 1))
            yield expand_logits(decoder.step(tokens))

    in_turn = torch.stack(list(logits()))
    fuse(network)
    assert network.fused_start
    errors = (torch.stack(list(logits())) - in_turn).abs().amax(dim=3)
    # A difference in the last bit now and then moves an input to the next int8 value.
    assert errors.median() < 1e-5 and errors.max() < 0.05
    for bad, reason in (([[30]], "outside the vocabulary"), ([[4], []], "empty")):
        with pytest.raises(ValueError, match=reason):
            network.start_decoding(bad, [2])
    if not network.config.is_t5:
        for source, prefix in (([4] * 21, [2]), ([4], [2] * 21)):
            with pytest.raises(ValueError, match=r"too long|no such position"):
                network.start_decoding([source], prefix).start()
