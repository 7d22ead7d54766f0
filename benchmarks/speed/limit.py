"""The arithmetic limit: the best rate at which any library here multiplies large matrices."""

import timeit
from collections.abc import Callable
from functools import cache, partial

import torch

from creole_mt.backends.cpu.linear import matmul_kernels
from creole_mt.backends.cpu.quantization import quantize_linear

_ROWS, _WIDTH = 3_072, 1_024


@cache
def operations_a_second(precision: str, threads: int) -> float:
    """A multiplication and an addition count as two."""
    torch.set_num_threads(threads)
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    x, weight, output = (torch.randn(rows, _WIDTH, dtype=dtype) for rows in (_ROWS, _WIDTH, _ROWS))
    products: list[Callable[[], object]] = [partial(torch.mm, x, weight, out=output)]
    if precision == "int8":
        products.append(partial(quantize_linear(weight, None), x))
    elif kernels := matmul_kernels(x.device, dtype):
        products.append(partial(kernels.matmul, x, weight, dtype, output))
    return 2 * _ROWS * _WIDTH**2 / min(min(timeit.repeat(one, number=1, repeat=10)) for one in products)
