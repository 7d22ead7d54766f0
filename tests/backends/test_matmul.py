"""The matmul kernel, and the layers on it, against torch in fp64."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from creole_mt.backends.cpu.linear import linear, relu_feed_forward
from creole_mt.training.optim import Muon

DTYPES = [torch.float32, torch.bfloat16]
# The large sizes pass a block of the depth, a band of columns, and the size at which threads begin.
SIZES = st.one_of(st.integers(1, 70), st.sampled_from([129, 300, 1_030, 2_051]))


@pytest.fixture(params=DTYPES, ids=str)
def dtype(request, kernels):
    if not (kernels and kernels.can_multiply(request.param)):
        pytest.skip("torch multiplies here")
    return request.param


def whole_numbers(rng, rows, columns):
    """Their products and sums are exact in any order. They lie in a wider tensor, and may be transposed."""
    transposed = rng.random() < 0.5
    shape = (columns, rows) if transposed else (rows, columns)
    around = torch.full((shape[0] + 1, shape[1] + rng.randrange(3)), torch.nan, dtype=rng.choice(DTYPES))
    matrix = around[: shape[0], : shape[1]].copy_(torch.randint(-4, 5, shape))
    return matrix.T if transposed else matrix


@given(st.randoms(use_true_random=True), SIZES, SIZES, SIZES)
def test_matmul_with_any_layout_and_epilogue(kernels, dtype, rng, rows, depth, columns):
    torch.manual_seed(rng.randrange(999))
    rows = min(rows, 20_000_000 // (depth * columns))
    left, right = whole_numbers(rng, rows, depth), whole_numbers(rng, depth, columns)
    output = torch.full((rows, columns), torch.nan, dtype=rng.choice(DTYPES))
    addend, gate = torch.randint(-9, 9, (2, rows, columns)).to(output.dtype)
    options = {"bias": torch.randint(9, (columns,)).float(), "addend": addend, "gate": gate, "relu": True}
    options = {name: value for name, value in options.items() if rng.random() < 0.5}
    sums = torch.ones(rows) if rng.random() < 0.5 else None

    expected = 0.5 * left.double() @ right.double() + options.get("bias", 0) + 3 * options.get("addend", 0)
    expected = (expected.relu() if "relu" in options else expected) * (options.get("gate", 1) > 0)
    if "addend" in options and rng.random() < 0.5:
        output = addend
    kernels.matmul(left, right, dtype, output, alpha=0.5, beta=3, left_sums=sums, **options)
    assert torch.equal(output, expected.to(output.dtype))
    assert sums is None or torch.equal(sums, 1 + left.float().sum(dim=1))


def test_a_product_depends_on_neither_the_threads_nor_the_other_rows(kernels, dtype):
    left, right = torch.randn(200, 1_100), torch.randn(1_100, 150)

    def product(rows, threads):
        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        try:
            return kernels.matmul(left[:rows], right, dtype, torch.empty(rows, 150))[:40]
        finally:
            torch.set_num_threads(before)

    assert torch.equal(product(200, 1), product(200, 3))
    assert torch.equal(product(200, 1), product(40, 2))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("frozen", [None, "weight", "bias"])
def test_layers_and_their_gradients(dtype, bias, frozen):
    torch.manual_seed(0)
    first, second = torch.nn.Linear(24, 70, bias), torch.nn.Linear(70, 24, bias)
    for name, parameter in [*first.named_parameters(), *second.named_parameters()]:
        parameter.requires_grad_(name != frozen).data = parameter.to(dtype).float()
    x = torch.randn(3, 11, 24).to(dtype).float().requires_grad_()
    inputs = [one for one in (x, *first.parameters(), *second.parameters()) if one.requires_grad]
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        found = relu_feed_forward(x, first, second), linear(x, first.weight, first.bias)
    for output, expected in zip(found, (second(F.relu(first(x))), first(x)), strict=True):
        assert output.dtype == dtype
        grad = torch.randn_like(output)
        ours, theirs = (
            (one.float(), *torch.autograd.grad(one, inputs, grad.to(one.dtype), materialize_grads=True))
            for one in (output, expected)
        )
        torch.testing.assert_close(ours, theirs, atol=3e-2 if dtype == torch.bfloat16 else 1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "change",
    [{"right": torch.ones(5, 3)}, {"left": torch.ones(2, 8)[:, ::2]}, {"left": torch.ones(2, 4).double()},
     {"bias": torch.ones(4)}, {"addend": torch.ones(2, 3).bfloat16()}, {"gate": torch.ones(3, 2).T},
     {"left_sums": torch.ones(3)}, {"dtype": torch.float16}, {"output": torch.zeros(3, 3)}],
    ids=lambda change: next(iter(change)),
)  # fmt: skip
def test_a_wrong_argument_is_refused_before_anything_is_written(kernels, dtype, change):
    good = {"left": torch.ones(2, 4), "right": torch.ones(4, 3), "dtype": dtype, "output": torch.zeros(2, 3)}
    with pytest.raises(ValueError):
        kernels.matmul(**good | change)
    assert not (good | change)["output"].any()
    assert kernels.matmul(**good).eq(4).all()


def test_muons_kernel_takes_the_steps_that_torch_takes_in_fp64(dtype):
    shapes = [(1, 1), (5, 3), (70, 70), (130, 150), (67, 300), (300, 67), (20, 1_100)]

    def changes(stored, products, threads):
        torch.manual_seed(0), torch.set_num_threads(threads)
        before = [torch.randn(shape).to(stored) for shape in shapes]
        matrices = [one.clone() for one in before]
        optimizer = Muon(matrices, torch.tensor(0.05), 0.1, products)
        for _ in range(3):
            for matrix in matrices:
                matrix.grad = torch.randn(matrix.shape).to(stored)
            optimizer.step()
        return [(after - one).double() for after, one in zip(matrices, before, strict=True)]

    threads = torch.get_num_threads()
    try:
        exact = changes(torch.float64, torch.float64, 1)
        found, with_two = (changes(torch.float32, dtype, count) for count in (1, 2))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(with_two, found, atol=0, rtol=0)
    errors = [float((one - other).norm() / other.norm()) for one, other in zip(found, exact, strict=True)]
    assert max(errors) < (1e-3 if dtype == torch.float32 else 0.1), errors
