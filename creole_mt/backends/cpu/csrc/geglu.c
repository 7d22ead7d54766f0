/* GEGLU (Shazeer 2020), with GELU's tanh approximation, and its backward pass. */
#include "simd.h"

/* x and grad_x: [rows, 2, width], the gates and then the values, in fp32 or bf16. output: [rows, width].
   Without `grad_x` this is the forward pass. With it, `output` holds grad_output. */
Status geglu(i64 threads, const void *x, i64 is_bf16, i64 rows, i64 width, void *output, void *grad_x) {
    if (width % LANES) return "a row is not whole vectors";
#pragma omp parallel for schedule(static) num_threads(threads) if (rows > 16)
    for (i64 row = 0; row < rows; row++)
        for (i64 at = 0; at < width; at += LANES) {
            i64 in = 2 * row * width + at, out = row * width + at;
            floats gate = load_either(x, is_bf16, in), value = load_either(x, is_bf16, in + width);
            floats open = gelu_tanh_gate(gate);
            if (!grad_x) {
                store_either(output, is_bf16, out, gate * open * value);
                continue;
            }
            floats grad = load_either(output, is_bf16, out);
            floats slope = open + gate * open * (1 - open) * (GELU_LINEAR + 3 * GELU_CUBIC * gate * gate);
            store_either(grad_x, is_bf16, in, grad * value * slope);
            store_either(grad_x, is_bf16, in + width, grad * gate * open);
        }
    return NULL;
}
