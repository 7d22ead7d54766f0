/* RMSNorm and its backward pass, a row at a time. torch's CPU version makes several passes in fp32. */
#include "simd.h"

/* x, output and grad_x: [rows, width] in fp32 or bf16. weight: [width]. grad_weight: [threads, width], zeroed.
   Without `grad_x` this is the forward pass. With it, `output` holds grad_output. */
Status rms_norm(i64 threads, const void *x, i64 is_bf16, i64 rows, i64 width, const float *weight, double epsilon,
                void *output, void *grad_x, float *grad_weight) {
    if (width % LANES) return "a row is not whole vectors";
#pragma omp parallel for schedule(static) num_threads(threads) if (rows > 32)
    for (i64 thread = 0; thread < threads; thread++)
        for (i64 row = rows * thread / threads; row < rows * (thread + 1) / threads; row++) {
            i64 start = row * width;
            floats squares = {0}, products = {0};
            for (i64 at = 0; at < width; at += LANES) {
                floats values = load_either(x, is_bf16, start + at);
                squares += values * values;
                if (grad_x) products += values * load(weight + at) * load_either(output, is_bf16, start + at);
            }
            float inverse_rms = 1 / sqrtf(sum_of(squares) / width + (float)epsilon);
            float along_x = sum_of(products) * inverse_rms / width; /* the gradient's part that the norm undoes */
            for (i64 at = 0; at < width; at += LANES) {
                floats normed = load_either(x, is_bf16, start + at) * inverse_rms;
                if (!grad_x) {
                    store_either(output, is_bf16, start + at, normed * load(weight + at));
                    continue;
                }
                floats grad = load_either(output, is_bf16, start + at);
                float *sums = grad_weight + thread * width + at;
                store(sums, load(sums) + grad * normed);
                store_either(grad_x, is_bf16, start + at, (grad * load(weight + at) - normed * along_x) * inverse_rms);
            }
        }
    return NULL;
}
