"""Each compiled loop against plain torch."""

import math
import shutil
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from creole_mt import CreoleMTError
from creole_mt.backends.cpu.ops import VarlenMask, available_kernels, kernels_for
from creole_mt.backends.cpu.quantization import Int8Linear, PackedInt8Linear, weight_scales
from creole_mt.model.attention import attend, dropout_mask
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import PackedSequences, Transformer, expand_logits

SEEDS = st.integers(0, 9_999)


@pytest.fixture
def compiled(kernels):
    return kernels or pytest.skip("torch is the oracle here")


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("cc"), reason="needs a compiler")
def test_the_install_built_them():
    assert "portable" in available_kernels()


def test_an_unknown_build_is_refused(monkeypatch):
    monkeypatch.setenv("CREOLE_MT_KERNELS", "sse")
    with pytest.raises(CreoleMTError, match="none"):
        kernels_for(torch.device("cpu"))


@given(
    SEEDS, st.lists(st.tuples(st.integers(1, 70), st.integers(1, 70)), min_size=1, max_size=4),
    st.sampled_from([3, 8, 20, 64]), st.integers(1, 3), st.booleans(), st.sampled_from([0, 0.3]),
)  # fmt: skip
def test_attention_within_spans_and_its_gradient(compiled, seed, sizes, width, heads, causal, dropout):
    asking, known = ([size[0 if causal else side] for size in sizes] for side in (0, 1))
    torch.manual_seed(seed)
    queries = torch.randn(sum(asking), heads, width, requires_grad=True)
    memory = torch.randn(sum(known), 2, heads, width, requires_grad=True)
    parts = [part.transpose(0, 1) for part in (queries, *memory.unbind(1))]
    starts = [torch.tensor([0, *lengths]).cumsum(0) for lengths in (asking, known)]
    torch.manual_seed(seed)
    found = attend(
        queries, *memory.unbind(1), VarlenMask(compiled, *starts, causal), dropout=dropout
    ).transpose(0, 1)

    torch.manual_seed(seed)
    kept = dropout_mask(dropout, (sum(asking), heads, max(known)), torch.float32).transpose(0, 1)
    expected = []
    split = (
        part.split(n, dim=1) for part, n in zip([*parts, kept], (asking, known, known, asking), strict=True)
    )
    for own, keys, values, keep in zip(*split, strict=True):
        scores = own @ keys.mT / math.sqrt(width)
        if causal:
            scores = scores + torch.full_like(scores, -math.inf).triu(1)
        expected.append((scores.softmax(2) * keep[:, :, : keys.shape[1]]) @ values)
    slope = torch.randn_like(found)
    ours, theirs = (
        (output, *torch.autograd.grad(output, [queries, memory], slope, retain_graph=True))
        for output in (found, torch.cat(expected, dim=1))
    )
    torch.testing.assert_close(ours, theirs, atol=5e-5, rtol=1e-4)


@given(SEEDS, st.integers(1, 60), st.sampled_from([16, 48, 256]), st.integers(1, 150), st.booleans())
def test_int8_products_are_off_by_rounding_alone(kernels, seed, rows, depth, columns, with_bias):
    torch.manual_seed(seed)
    x, weight = torch.randn(rows, depth) * 10 ** torch.randn(rows, 1), torch.randn(columns, depth)
    x[0], weight[0] = 3, 1  # no spread; and the largest sums, which must not saturate
    x[-1, 1:] = x[-1].max()
    bias = torch.randn(columns) if with_bias else None
    packed = bool(kernels and kernels.panel_width)
    layer = PackedInt8Linear(weight, bias, kernels) if packed else Int8Linear(weight, bias)

    def rounded(values, low, step):
        return low + step * ((values - low) / step.clamp(min=1e-30)).round()

    low, high = x.aminmax(dim=1, keepdim=True)
    steps = weight_scales(weight, packed and kernels.narrow_sums)[:, None]
    assert (steps < weight.abs().amax(1, True) / 15).all()
    expected = F.linear(rounded(x, low, (high - low) / 255), rounded(weight, 0, steps), bias)
    # An input on the edge between two levels may fall either way.
    slack = (high - low) / 255 * weight.abs().max() * 2 + 1e-5 * depth * x.abs().amax(1, True) + 1e-5
    assert ((layer(x) - expected).abs() <= slack).all()
    assert torch.equal(layer(x)[-1:], layer(x[-1:]))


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
