"""The boundary with C: each wrapper refuses bad arguments, and two threads give what one does."""

import pytest
import torch

from creole_mt.backends.cpu.builds import available_kernels
from creole_mt.backends.cpu.ops import transposed_keys
from creole_mt.backends.cpu.quantization import PackedInt8Linear
from creole_mt.backends.cpu.varlen import VarlenMask

KERNELS = [
    "varlen_attention",
    "varlen_backward",
    "paged_attention",
    "int8_linear",
    "cross_entropy",
    "beam_step",
]


@pytest.fixture(params=list(available_kernels()))
def build(request):
    return available_kernels()[request.param]


def good_arguments(build, kernel):
    """Each is large enough that its kernel starts threads."""
    torch.manual_seed(0)
    if kernel.startswith("varlen"):
        arguments = {
            "queries": torch.randn(50, 2, 20), "keys": torch.randn(40, 2, 20),
            "cu_seqlens_q": torch.tensor([0, 3, 45, 50]), "cu_seqlens_kv": torch.tensor([0, 9, 30, 40]),
            "values": torch.randn(40, 2, 20), "dropout_mask": torch.rand(50, 2, 21),
        }  # fmt: skip
        return arguments | ({"grad_output": torch.randn(50, 2, 20)} if kernel == "varlen_backward" else {})
    if kernel == "paged_attention":
        slot_table = torch.cat([torch.randint(10, (9, 5)), torch.arange(10, 19)[:, None]], dim=1)
        qkv = dict(zip(("queries", "keys", "values"), torch.randn(9, 3, 2, 20).unbind(1), strict=True))
        return qkv | {"pool": torch.randn(2, 19, 2, 20), "slot_table": slot_table}
    if kernel == "int8_linear":
        if not build.panel_width:
            pytest.skip("this build has no int8 kernel")
        layer = PackedInt8Linear(torch.randn(150, 256), torch.randn(150), build)
        packed = {"weights": layer._quantized, "terms": layer._terms}
        return {"x": torch.randn(31, 256), **packed, "out_features": 150}
    if kernel == "cross_entropy":
        labels = torch.randint(37, (11,))
        return {"logits": torch.randn(2, 11, 37), "labels": labels, "smoothing": 0.1, "r_drop": 1.0}
    return {
        "logits": torch.randn(7, 37), "rows": torch.randint(7, (5, 4)), "logprobs": -torch.rand(5, 4),
        "prefixes": torch.randint(3, (5, 4, 6)), "allowed": torch.arange(37) != 2,
        "at_limit": torch.arange(5) == 3, "eos": 2, "may_end": True, "no_repeat_ngram": 2, "groups": 2,
        "diversity": 0.5,
    }  # fmt: skip


def call(build, kernel, arguments):
    if not kernel.startswith("varlen"):
        return getattr(build, kernel)(**arguments)
    rest = dict(arguments)
    mask = VarlenMask(build, rest.pop("cu_seqlens_q"), rest.pop("cu_seqlens_kv"), rest.pop("causal", False))
    return build.varlen_attention(mask=mask, **rest)


def tensors(arguments):
    return {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}


@pytest.mark.parametrize("kernel", KERNELS)
def test_two_threads_give_exactly_what_one_does(build, kernel):
    def run(threads):
        torch.set_num_threads(threads)
        arguments = good_arguments(build, kernel)
        return call(build, kernel, arguments), tensors(arguments)  # some kernels write to an argument

    before = torch.get_num_threads()
    try:
        torch.testing.assert_close(run(2), run(1), atol=0, rtol=0)
    finally:
        torch.set_num_threads(before)


FAULTS = {
    "dtype": lambda tensor: tensor.double(),
    "device": lambda tensor: tensor.to("meta"),
    "dimensions": lambda tensor: tensor[..., None],
    "shape": lambda tensor: tensor[1:].contiguous(),
    "strides": lambda tensor: torch.stack([tensor, tensor], dim=-1)[..., 0],
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_tensor_is_checked(build, kernel, fault):
    arguments = good_arguments(build, kernel)
    for name, tensor in tensors(arguments).items():
        if (kernel, name, fault) == ("int8_linear", "x", "shape"):
            tensor = tensor[:, 16:]  # any number of rows is right
        if (kernel, name, fault) == ("beam_step", "logits", "shape"):
            tensor = tensor[:, 1:]
        with pytest.raises(ValueError):
            call(build, kernel, arguments | {name: FAULTS[fault](tensor)})


def with_last(value):
    return lambda tensor: torch.cat([tensor.flatten()[:-1], torch.tensor([value])]).view(tensor.shape)


@pytest.mark.parametrize(
    ("kernel", "name", "value", "reason"),
    [
        ("varlen_attention", "cu_seqlens_q", with_last(51), "must rise"),
        ("varlen_attention", "cu_seqlens_q", torch.tensor([-1, 3, 45, 50]), "must rise"),
        ("varlen_attention", "cu_seqlens_kv", torch.tensor([0, 50, 30, 40]), "must rise"),
        ("varlen_attention", "cu_seqlens_kv", torch.tensor([0, 0, 20, 40]), "no keys"),
        ("varlen_attention", "cu_seqlens_q", torch.tensor([], dtype=torch.long), "empty"),
        ("varlen_attention", "causal", True, "as many keys"),
        ("varlen_attention", "dropout_mask", torch.ones(50, 2, 20), "longer than the dropout mask"),
        ("varlen_attention", "keys", torch.ones(2, 20, 40).permute(2, 0, 1), "from transposed_keys"),
        ("varlen_attention", "scale", -1.0, "positive"),
        ("varlen_backward", "keys", transposed_keys, "contiguous"),
        ("varlen_backward", "cu_seqlens_q", torch.tensor([0, 0, 45, 50]), "needs queries"),
        ("paged_attention", "slot_table", with_last(19), "outside the cache"),
        ("paged_attention", "slot_table", with_last(-1), "outside the cache"),
        ("paged_attention", "slot_table", torch.zeros(9, 0, dtype=torch.long), "no slots"),
        ("paged_attention", "scale", 0.0, "positive"),
        ("int8_linear", "x", torch.ones(3, 250), "Cannot multiply"),
        ("int8_linear", "out_features", 0, "Cannot multiply"),
        ("int8_linear", "out_features", 300, "weights must be"),
        ("cross_entropy", "labels", with_last(37), "outside the vocabulary"),
        ("cross_entropy", "labels", with_last(-100), "outside the vocabulary"),
        ("cross_entropy", "logits", torch.ones(3, 11, 37), "from two"),
        ("beam_step", "rows", with_last(7), "outside the logits"),
        ("beam_step", "rows", with_last(-1), "outside the logits"),
        ("beam_step", "eos", 37, "outside the vocabulary"),
        ("beam_step", "groups", 3, "groups"),
        ("beam_step", "groups", 0, "groups"),
        ("beam_step", "no_repeat_ngram", -1, "negative"),
    ],
)
def test_a_value_out_of_range_is_refused_and_nothing_is_written(build, kernel, name, value, reason):
    arguments = good_arguments(build, kernel)
    arguments[name] = value(arguments[name]) if callable(value) else value
    before = {name: tensor.clone() for name, tensor in tensors(arguments).items()}
    with pytest.raises(ValueError, match=reason):
        call(build, kernel, arguments)
    assert all(torch.equal(arguments[name], tensor) for name, tensor in before.items())


def test_attention_takes_the_longest_sentence_that_it_promises_and_no_longer(build):
    def attend(kv_len):
        mask = VarlenMask(build, torch.tensor([0, 1]), torch.tensor([0, kv_len]))
        keys = torch.ones(kv_len, 1, 32)
        return build.varlen_attention(keys[:1], keys, keys, mask)[0]

    assert build.can_attend(32, 4_096) and not build.can_attend(32, 4_097)
    torch.testing.assert_close(attend(4_096), torch.ones(1, 1, 32))
    with pytest.raises(ValueError, match="too long"):
        attend(4_097)


def test_transposed_keys_give_the_same_attention(build):
    arguments = good_arguments(build, "varlen_attention")
    expected = call(build, "varlen_attention", arguments)
    found = call(build, "varlen_attention", arguments | {"keys": transposed_keys(arguments["keys"])})
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
