"""The compiled CPU kernels, each behind a wrapper that checks its arguments. No other file calls C.

A wrapper checks dtypes, shapes and strides, and its kernel checks the indices inside the tensors. Either
raises ValueError before anything is written. Every kernel has a twin in torch, for when none was built.

Shapes: N queries and M keys in all, H heads, Dh head size, B sentences, K beams each, V tokens.
"""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

if TYPE_CHECKING:
    from creole_mt.backends.cpu.varlen import VarlenMask

INT8_FEATURE_MULTIPLE = 16  # the int8 kernel reads whole vectors of input
WIDEST_VECTOR = 16  # floats
_ENCODED_ROWS = 192  # at a time on each thread, so that their activations stay in its cache
# Each C function's arguments: i is an int64, d a double and p a pointer.
_C_TYPES = {"i": ctypes.c_int64, "d": ctypes.c_double, "p": ctypes.c_void_p}
_SIGNATURES = {
    "varlen_attention": "i pp ii iiii pi piii pi pi pi d p pi pi pi p",
    "paged_attention": "i iii pi pi pi pi pi p d p",
    "int8_linear": "i pii ppi pp",
    "int8_encode": "i p ppii pi p ip",
    "int8_step": "i p pi pi pi p ppii p pp",
    "matmul": "ii iii piii piii dp dp i p p i pi pp",
    "muon": "ii pi p dddd pi",
    "cross_entropy": "i pi iii p dd pp",
    "rms_norm": "i pi ii pd ppp",
    "geglu": "i pi ii pp",
    "scaled_adamw": "i ii pppp ddddddd",
    "beam_step": "i pii pii p pi pp iiii d p pppppp",
}
_FLOAT, _LONG, _BOOL = torch.float32, torch.int64, torch.bool


class PackedNetwork(NamedTuple):
    """The struct that csrc/int8_network.c reads, and the sizes in it that other arguments must fit."""

    struct: Tensor
    vocab_size: int
    decoder_layers: int
    heads: int
    head_size: int
    widest: int  # input or output of a linear layer, bar the logits

    def scratch_bytes(self, rows: int) -> int:
        return 12 * rows * self.widest + (rows + 8) * (self.widest + 64)

    def memory_size(self, tokens: int) -> int:
        return self.decoder_layers * tokens * 2 * self.heads * self.head_size + WIDEST_VECTOR


class Kernels:
    """One build of the kernels."""

    def __init__(self, name: str, library: ctypes.CDLL) -> None:
        self.name, self._c = name, library
        # A panel_width of 0 means that this build has no int8 kernel.
        # `sums_in_int16` is explained in quantization.weight_scales.
        self.panel_width, self.sums_in_int16, self._max_scratch, self._query_block = (
            _constant(library, constant)
            for constant in ("panel_width", "sums_in_int16", "max_scratch", "query_block")
        )
        self._matmul_scratch = _constant(library, "matmul_scratch")
        self._has_bf16 = name == "avx512" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        for function, signature in _SIGNATURES.items():
            if hasattr(library, function):  # not every build has the int8 and matmul kernels
                getattr(library, function).argtypes = [_C_TYPES[code] for code in signature.replace(" ", "")]
                getattr(library, function).restype = ctypes.c_char_p

    def can_attend(self, head_size: int, kv_len: int) -> bool:
        """Whether a sentence is short enough for the attention kernel, which works on its stack."""
        return (head_size + self._query_block) * kv_len <= self._max_scratch

    def varlen_attention(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        mask: "VarlenMask",
        scale: float | None = None,
        dropout_mask: Tensor | None = None,
        grad_output: Tensor | None = None,
        bias: Tensor | None = None,
        grads: Sequence[Tensor] = (),
    ) -> list[Tensor]:
        """The output [N, H, Dh] or, given `grad_output`, the gradients of the queries, keys and values.

        Keys and values are [M, H, Dh]. `dropout_mask` [N, H, longest kv_len] multiplies the weights.
        `bias` [H, 2 L - 1] is added to the scores by distance, for lengths up to L. Its gradient is last.
        `grads` are tensors to write the first three gradients to, such as parts of one.
        """
        total_q, heads, head_size = shape = _shape("queries", queries, 3)
        kv_shape = (_shape("keys", keys, 3)[0], heads, head_size)
        bounds = _shape("cu_seqlens_q", mask.cu_seqlens_q, 1)
        dropout: tuple[int | None, int] = (None, 0)
        if dropout_mask is not None:
            longest = _shape("dropout_mask", dropout_mask, 3)[2]
            dropout = _pointer("dropout_mask", dropout_mask, _FLOAT, (total_q, heads, longest)), longest
        by_distance: tuple[int | None, int] = (None, 0)
        if bias is not None:
            reach = _shape("bias", bias, 2)[1] // 2
            by_distance = _pointer("bias", bias, _FLOAT, (heads, 2 * reach + 1)), reach
        if not bounds[0]:
            raise ValueError("cu_seqlens_q must not be empty.")
        key_layout: tuple[int, ...]
        if keys.stride(2) == 1 or grad_output is not None:
            key_layout = (*_token_rows("keys", keys, kv_shape), head_size, 1)
        else:
            key_layout = _transposed_rows("keys", keys, kv_shape)
        if grad_output is None:
            results = [queries.new_empty(shape)]
            outputs: list[int | None] = [results[0].data_ptr(), *[None, 0] * 3, None]
        else:
            sizes = shape, kv_shape, kv_shape
            outputs = [_pointer("grad_output", grad_output, _FLOAT, shape)]
            results = list(grads or map(queries.new_empty, sizes))
            for grad, size in zip(results, sizes, strict=True):
                outputs += _token_rows("grads", grad, size)
            results += [] if bias is None else [bias.new_zeros(bounds[0] - 1, *bias.shape)]
            outputs.append(None if bias is None else results[3].data_ptr())
        _raise_if(self._c.varlen_attention(
            torch.get_num_threads(), _pointer("cu_seqlens_q", mask.cu_seqlens_q, _LONG, bounds),
            _pointer("cu_seqlens_kv", mask.cu_seqlens_kv, _LONG, bounds), bounds[0] - 1, mask.causal,
            total_q, *kv_shape, *_token_rows("queries", queries, shape), *key_layout,
            *_token_rows("values", values, kv_shape), *dropout, *by_distance, _scale(scale), *outputs,
        ))  # fmt: skip
        return [*results[:3], *(of_sentences.sum(dim=0) for of_sentences in results[3:])]

    def paged_attention(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        pool: Tensor,
        slot_table: Tensor,
        scale: float | None = None,
        bias: Tensor | None = None,
    ) -> Tensor:
        """Attention [N, H, Dh] of one new position of N beams, whose keys and values have that shape too.

        `slot_table` [N, kv_len] lists each beam's slots of `pool` [H, slots, 2, Dh]. The last gets its new
        key and value. `bias` [H, kv_len] is added to the scores.
        """
        rows, heads, head_size = shape = _shape("queries", queries, 3)
        slots, kv_len = _shape("pool", pool, 4)[1], _shape("slot_table", slot_table, 2)[1]
        output = queries.new_empty(shape)
        _raise_if(self._c.paged_attention(
            torch.get_num_threads(), *shape, *_token_rows("queries", queries, shape),
            *_token_rows("keys", keys, shape), *_token_rows("values", values, shape),
            _pointer("pool", pool, _FLOAT, (heads, slots, 2, head_size)), slots,
            _pointer("slot_table", slot_table, _LONG, (rows, kv_len)), kv_len,
            _optional("bias", bias, _FLOAT, (heads, kv_len)), _scale(scale),
            output.data_ptr(),
        ))  # fmt: skip
        return output

    def int8_linear(self, x: Tensor, weights: Tensor, terms: Tensor, out_features: int) -> Tensor:
        """A linear layer's output for `x` [..., D]. quantization.py lays out its `weights` and `terms`."""
        shape, panel = x.shape, self.panel_width
        if not panel:
            raise ValueError(f"The {self.name} build has no int8 kernel.")
        if not shape or not shape[-1] or shape[-1] % INT8_FEATURE_MULTIPLE or out_features < 1:
            raise ValueError(f"Cannot multiply x of shape {tuple(shape)} into {out_features} features.")
        depth, panels = shape[-1], -(-out_features // panel)
        rows = x.numel() // depth
        scratch = torch.empty((rows + 8) * (depth + 64), dtype=torch.uint8)
        output = x.new_empty((*shape[:-1], out_features))
        _raise_if(self._c.int8_linear(
            torch.get_num_threads(), _pointer("x", x, _FLOAT, shape), rows, depth,
            _pointer("weights", weights, torch.int32, (panels, depth // 4, panel)),
            _pointer("terms", terms, _FLOAT, (panels, 3, panel)), out_features,
            scratch.data_ptr(), output.data_ptr(),
        ))  # fmt: skip
        return output

    def int8_encode(
        self, network: PackedNetwork, tokens: Tensor, cu_seqlens: Tensor, bias: Tensor | None
    ) -> Tensor:
        """Cross-attention's keys and values of the sources' `tokens` [M], for `int8_step`.

        `bias` is as in `varlen_attention`.
        """
        (total,), (bounds,) = _shape("tokens", tokens, 1), _shape("cu_seqlens", cu_seqlens, 1)
        if bounds < 2:
            raise ValueError("cu_seqlens must have a sentence.")
        threads, reach = torch.get_num_threads(), 0 if bias is None else _shape("bias", bias, 2)[1] // 2
        arguments = (
            _pointer("tokens", tokens, _LONG, (total,)),
            _pointer("cu_seqlens", cu_seqlens, _LONG, (bounds,)),
        )
        rows = min(max(_ENCODED_ROWS * threads, int(cu_seqlens.diff().max())), total)
        memory = torch.empty(network.memory_size(total), dtype=_FLOAT)
        scratch = torch.empty(network.scratch_bytes(rows), dtype=torch.uint8)
        memory[-WIDEST_VECTOR:] = 0
        _raise_if(self._c.int8_encode(
            threads, network.struct.data_ptr(), *arguments, bounds - 1, total,
            _optional("bias", bias, _FLOAT, (network.heads, 2 * reach + 1)), reach, memory.data_ptr(), rows,
            scratch.data_ptr(),
        ))  # fmt: skip
        return memory

    def int8_step(
        self,
        network: PackedNetwork,
        tokens: Tensor,  # [N]
        pool: Tensor,  # [layers, H, slots, 2, Dh]; it and the next two are as in `paged_attention`
        slot_table: Tensor,
        bias: Tensor | None,
        cu_seqlens_q: Tensor,  # [B + 1] of the beams
        cu_seqlens_kv: Tensor,  # [B + 1] of the sources
        memory: Tensor,
        logits: Tensor,  # [N, V]
        scratch: Tensor,  # at least `network.scratch_bytes(N)`
    ) -> None:
        """Fill `logits` for one step of decoding."""
        (rows, kv_len), slots = _shape("slot_table", slot_table, 2), _shape("pool", pool, 5)[2]
        bounds, per_token = (max(len(cu_seqlens_q), 1),), network.memory_size(1) - WIDEST_VECTOR
        total = max(memory.numel() - WIDEST_VECTOR, 0) // per_token
        pool_shape = (network.decoder_layers, network.heads, slots, 2, network.head_size)
        _raise_if(self._c.int8_step(
            torch.get_num_threads(), network.struct.data_ptr(), _pointer("tokens", tokens, _LONG, (rows,)),
            rows, _pointer("pool", pool, _FLOAT, pool_shape), slots,
            _pointer("slot_table", slot_table, _LONG, (rows, kv_len)), kv_len,
            _optional("bias", bias, _FLOAT, (network.heads, kv_len)),
            _pointer("cu_seqlens_q", cu_seqlens_q, _LONG, bounds),
            _pointer("cu_seqlens_kv", cu_seqlens_kv, _LONG, bounds), bounds[0] - 1, total,
            _pointer("memory", memory, _FLOAT, (network.memory_size(total),)),
            _pointer("logits", logits, _FLOAT, (rows, network.vocab_size)),
            _pointer("scratch", scratch, torch.uint8, (max(len(scratch), network.scratch_bytes(rows)),)),
        ))  # fmt: skip

    def can_multiply(self, dtype: torch.dtype) -> bool:
        return self._has_bf16 if dtype == torch.bfloat16 else dtype == _FLOAT and self._matmul_scratch > 0

    def matmul(
        self,
        left: Tensor,
        right: Tensor,
        dtype: torch.dtype,
        output: Tensor,
        *,
        alpha: float = 1.0,
        bias: Tensor | None = None,
        beta: float = 1.0,
        addend: Tensor | None = None,
        relu: bool = False,
        gate: Tensor | None = None,
        left_sums: Tensor | None = None,
    ) -> Tensor:
        """Fill `output` with `alpha * left @ right + bias + beta * addend`, multiplied in `dtype`.

        Each matrix is fp32 or bf16, and either operand may be transposed. Then comes ReLU, if asked, and
        then zeros where `gate` is not above 0. `left_sums` gains the sum of each row of `left`.
        """
        (rows, depth), columns = _shape("left", left, 2), _shape("right", right, 2)[1]
        if not self.can_multiply(dtype):
            raise ValueError(f"The {self.name} build cannot multiply in {dtype} here.")
        threads, shape = torch.get_num_threads(), (rows, columns)
        # Sums over part of the depth are kept in fp32. Pages that the kernel does not touch cost nothing.
        partial = output if output.dtype is _FLOAT and addend is None else torch.empty(shape, dtype=_FLOAT)
        scratch = torch.empty(threads * self._matmul_scratch, dtype=_FLOAT)
        _raise_if(self._c.matmul(
            threads, dtype == torch.bfloat16, rows, depth, columns, *_matrix("left", left, (rows, depth)),
            *_matrix("right", right, (depth, columns)), alpha, _optional("bias", bias, _FLOAT, (columns,)),
            beta, _optional("addend", addend, output.dtype, shape), relu,
            _optional("gate", gate, output.dtype, shape), _optional("left_sums", left_sums, _FLOAT, (rows,)),
            False, *_fp32_or_bf16("output", output, shape), partial.data_ptr(), scratch.data_ptr(),
        ))  # fmt: skip
        return output

    def muon(
        self,
        parameters: Sequence[tuple[Tensor, Tensor, Tensor]],  # each matrix, its gradient and its momentum
        dtype: torch.dtype,  # of the products
        coefficients: tuple[float, float, float],
        momentum: float,
        learning_rate: float,
        update_rms: float,
        weight_decay: float,
    ) -> None:
        """Update the matrices and their momenta in place. It uses up the gradients."""
        if not self.can_multiply(dtype):
            raise ValueError(f"The {self.name} build cannot multiply in {dtype} here.")
        table, most = [], 0
        for own in sorted(parameters, key=lambda own: -own[0].numel()):  # so that the threads end together
            if not min(shape := _shape("parameters", own[0], 2)):
                raise ValueError("A matrix is empty.")
            table.append([*(_pointer("parameters", one, _FLOAT, shape) for one in own), *shape])
            most = max(most, 3 * math.prod(shape) + 4 * min(shape) ** 2)
        threads, rows = min(torch.get_num_threads(), max(len(table), 1)), torch.tensor(table, dtype=_LONG)
        per_thread = self._matmul_scratch + most + -most % WIDEST_VECTOR
        scratch, terms = torch.empty(threads, per_thread, dtype=_FLOAT), (ctypes.c_double * 3)(*coefficients)
        _raise_if(self._c.muon(
            threads, dtype == torch.bfloat16, rows.data_ptr(), len(table), ctypes.addressof(terms), momentum,
            learning_rate, update_rms, weight_decay, scratch.data_ptr(), per_thread,
        ))  # fmt: skip

    def cross_entropy(self, logits: Tensor, labels: Tensor, smoothing: float, r_drop: float) -> Tensor:
        """Each label's loss [N]. `logits` [passes, N, V], in fp32 or bf16, are replaced by their gradient."""
        passes, rows, vocab_size = shape = _shape("logits", logits, 3)
        if passes not in (1, 2) or (r_drop and passes != 2):
            raise ValueError(f"logits must come from one pass, or from two under R-Drop, not {passes}.")
        threads = torch.get_num_threads()
        losses, scratch = torch.empty(rows, dtype=_FLOAT), torch.empty(threads, 3, vocab_size, dtype=_FLOAT)
        _raise_if(self._c.cross_entropy(
            threads, *_fp32_or_bf16("logits", logits, shape),
            *shape, _pointer("labels", labels, _LONG, (rows,)), smoothing, r_drop, losses.data_ptr(),
            scratch.data_ptr(),
        ))  # fmt: skip
        return losses

    def rms_norm(
        self, x: Tensor, weight: Tensor, epsilon: float, grad_output: Tensor | None = None
    ) -> list[Tensor]:
        """The output for `x` [..., D] or, given `grad_output`, the gradients of `x` and `weight`."""
        threads, (width,), result = torch.get_num_threads(), _shape("weight", weight, 1), torch.empty_like(x)
        shape, grad_weight = (*x.shape[:-1], width), weight.new_zeros(threads, width)
        outputs: list[int | None] = [result.data_ptr(), None, None]
        if grad_output is not None:
            outputs = [
                _pointer("grad_output", grad_output, x.dtype, shape),
                outputs[0],
                grad_weight.data_ptr(),
            ]
        _raise_if(self._c.rms_norm(
            threads, *_fp32_or_bf16("x", x, shape), math.prod(shape[:-1]), width,
            _pointer("weight", weight, _FLOAT, (width,)), epsilon, *outputs,
        ))  # fmt: skip
        return [result] if grad_output is None else [result, grad_weight.sum(dim=0)]

    def geglu(self, x: Tensor, grad_output: Tensor | None = None) -> Tensor:
        """The output [..., D] for `x` [..., 2 D] or, given `grad_output`, the gradient of `x`."""
        *rows, width = shape = (*x.shape[:-1], x.shape[-1] // 2)
        result = x.new_empty(shape if grad_output is None else x.shape)
        outputs: list[int | None] = [result.data_ptr(), None]
        if grad_output is not None:
            outputs = [_pointer("grad_output", grad_output, x.dtype, shape), outputs[0]]
        _raise_if(self._c.geglu(
            torch.get_num_threads(), *_fp32_or_bf16("x", x, (*rows, 2 * width)), math.prod(rows), width,
            *outputs,
        ))  # fmt: skip
        return result

    def scaled_adamw(
        self,
        weights: Tensor,
        gradients: Tensor,
        moments: tuple[Tensor, Tensor],
        step: float,
        learning_rate: float,
        betas: tuple[float, float],
        epsilon: float,
        weight_decay: float,
        min_scale: float,
    ) -> None:
        """Update `weights` [..., D] and their two `moments` in place. `step` counts from 1."""
        *rows, width = shape = weights.shape
        tensors = zip(
            ("weights", "gradients", "moments", "moments"), (weights, gradients, *moments), strict=True
        )
        _raise_if(self._c.scaled_adamw(
            torch.get_num_threads(), math.prod(rows), width,
            *(_pointer(name, tensor, _FLOAT, shape) for name, tensor in tensors),
            step, learning_rate, *betas, epsilon, weight_decay, min_scale,
        ))  # fmt: skip

    def beam_step(
        self,
        logits: Tensor,  # [R, V]
        rows: Tensor,  # [B, K] each beam's row of logits
        logprobs: Tensor,  # [B, K] of each beam so far
        prefixes: Tensor,  # [B, K, T]
        allowed: Tensor,  # [V] which tokens may continue a beam
        at_limit: Tensor,  # [B] which sentences must end here
        *,
        eos: int,
        may_end: bool,
        no_repeat_ngram: int,  # 0 allows every repeat
        groups: int,
        diversity: float,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
        """One step of diverse beam search.

        Gives the new beams' parents, tokens and log-probabilities; the old beams' log-probabilities with EOS,
        and which of them finish; all [B, K]. Last comes whether any continuation was left out [B].
        """
        num_rows, vocab_size = _shape("logits", logits, 2)
        sentences, beams, length = _shape("prefixes", prefixes, 3)
        if not 0 <= eos < vocab_size:
            raise ValueError(f"eos is {eos}, which is outside the vocabulary.")
        if not 1 <= groups <= beams or beams % groups:
            raise ValueError(f"{beams} beams do not make {groups} groups.")
        if no_repeat_ngram < 0:
            raise ValueError("no_repeat_ngram must not be negative.")
        shape = (sentences, beams)
        # torch.empty would give up the GIL each time, and wait to get it back.
        parents, tokens, new_logprobs, eos_logprobs, finished = (
            torch.from_numpy(np.empty(shape, dtype))
            for dtype in ("int64", "int64", "float32", "float32", "bool")
        )
        pruned = torch.from_numpy(np.empty(sentences, bool))
        results = parents, tokens, new_logprobs, eos_logprobs, finished, pruned
        penalties = torch.zeros(sentences, vocab_size, dtype=_FLOAT) if groups > 1 else None
        _raise_if(self._c.beam_step(
            torch.get_num_threads(), _pointer("logits", logits, _FLOAT, (num_rows, vocab_size)), num_rows,
            vocab_size, _pointer("rows", rows, _LONG, shape), *shape,
            _pointer("logprobs", logprobs, _FLOAT, shape),
            _pointer("prefixes", prefixes, _LONG, (*shape, length)), length,
            _pointer("allowed", allowed, _BOOL, (vocab_size,)),
            _pointer("at_limit", at_limit, _BOOL, (sentences,)),
            eos, may_end, min(no_repeat_ngram, length + 1), beams // groups, diversity,
            None if penalties is None else penalties.data_ptr(), *map(Tensor.data_ptr, results),
        ))  # fmt: skip
        return results


def transposed_keys(keys: Tensor) -> Tensor:
    """The same keys [M, H, Dh], transposed in memory once and not at every call. They take no gradient."""
    return F.pad(keys.permute(1, 2, 0), (0, WIDEST_VECTOR)).contiguous().permute(2, 0, 1)[: len(keys)]


def _constant(library: ctypes.CDLL, name: str) -> int:
    return ctypes.c_int.in_dll(library, name).value


def _shape(name: str, tensor: Tensor, dimensions: int) -> Sequence[int]:
    shape = tensor.shape
    if len(shape) != dimensions:
        raise ValueError(f"{name} must have {dimensions} dimensions, not shape {tuple(shape)}.")
    return shape


def _pointer(name: str, tensor: Tensor, dtype: torch.dtype, shape: Sequence[int]) -> int:
    if tensor.dtype is dtype and tensor.shape == shape and tensor.is_cpu and tensor.is_contiguous():
        return tensor.data_ptr()
    raise _mismatch(name, tensor, dtype, shape, "contiguous")


def _optional(name: str, tensor: Tensor | None, dtype: torch.dtype, shape: Sequence[int]) -> int | None:
    return None if tensor is None else _pointer(name, tensor, dtype, shape)


def _matrix(name: str, tensor: Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    """Its pointer, whether it is bf16, and its strides."""
    is_bf16, strides = tensor.dtype is torch.bfloat16, tensor.stride()
    if (is_bf16 or tensor.dtype is _FLOAT) and tensor.shape == shape and tensor.is_cpu and 1 in strides:
        return tensor.data_ptr(), is_bf16, *strides
    raise _mismatch(name, tensor, _FLOAT, shape, "with contiguous rows or columns")


def _fp32_or_bf16(name: str, tensor: Tensor, shape: Sequence[int]) -> tuple[int, bool]:
    """Its pointer, and whether it is bf16."""
    is_bf16 = tensor.dtype == torch.bfloat16
    return _pointer(name, tensor, torch.bfloat16 if is_bf16 else _FLOAT, shape), is_bf16


def _token_rows(name: str, tensor: Tensor, shape: Sequence[int]) -> tuple[int, int]:
    """The pointer and token stride of [tokens, H, Dh], which may be one part of a fused projection."""
    if tensor.dtype is _FLOAT and tensor.shape == shape and tensor.is_cpu and shape[2]:
        stride, head_stride, feature_stride = tensor.stride()
        if (feature_stride == 1 or shape[2] == 1) and (head_stride == shape[2] or shape[1] == 1):
            return tensor.data_ptr(), stride
    raise _mismatch(name, tensor, _FLOAT, shape, "contiguous within a token")


def _transposed_rows(name: str, tensor: Tensor, shape: Sequence[int]) -> tuple[int, ...]:
    """The pointer and strides of `transposed_keys`, which the kernel reads up to a vector past their end."""
    if tensor.dtype is _FLOAT and tensor.shape == shape and tensor.is_cpu:
        (tokens, heads, head_size), strides = shape, tensor.stride()
        last_row = int(tensor.storage_offset()) + (heads - 1) * strides[1] + (head_size - 1) * strides[2]
        if strides[0] == 1 and 4 * (last_row + tokens + WIDEST_VECTOR) <= tensor.untyped_storage().nbytes():
            return tensor.data_ptr(), *strides
    raise _mismatch(name, tensor, _FLOAT, shape, "contiguous within a token or from transposed_keys")


def _mismatch(name: str, tensor: Tensor, dtype: torch.dtype, shape: Sequence[int], layout: str) -> ValueError:
    return ValueError(
        f"{name} must be {dtype} of shape {tuple(shape)} on the CPU, {layout}; not {tensor.dtype} "
        f"of shape {tuple(tensor.shape)} on {tensor.device}, with strides {tensor.stride()}."
    )


def _scale(scale: float | None) -> float:
    """The kernels read 0 as 1 / sqrt(Dh). They find the largest score before scaling, so it is positive."""
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f"scale must be positive, not {scale}.")
    return scale or 0.0


def _raise_if(status: bytes | None) -> None:
    if status:
        raise ValueError(f"The kernel refused its arguments: {status.decode()}.")
