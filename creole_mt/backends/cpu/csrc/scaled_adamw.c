/* AdamW under parameter scaling, in one pass over memory. training/optim.py has the same in torch. */
#include "simd.h"

INLINE floats square_root(floats values) {
#if LANES == 16
    return _mm512_sqrt_ps(values);
#elif LANES == 8
    return _mm256_sqrt_ps(values);
#else
    return (floats){sqrtf(values[0]), sqrtf(values[1]), sqrtf(values[2]), sqrtf(values[3])};
#endif
}

/* weights, gradients and the two moments: [rows, width]. Each row is updated as if its RMS were 1.
   `step` counts from 1. */
Status scaled_adamw(i64 threads, i64 rows, i64 width, float *weights, const float *gradients, float *first_moments,
                    float *second_moments, double step, double learning_rate, double beta1, double beta2,
                    double epsilon, double weight_decay, double min_scale) {
    float kept = 1 - learning_rate * weight_decay, step_size = learning_rate / (1 - pow(beta1, step));
    float correction = 1 / sqrt(1 - pow(beta2, step)), first_rate = 1 - beta1, second_rate = 1 - beta2;
#pragma omp parallel for schedule(static) num_threads(threads) if (rows * width > 1 << 14)
    for (i64 row = 0; row < rows; row++) {
        i64 start = row * width, end = start + width;
        floats squares = {0};
        for (i64 at = start; at < end; at += LANES) {
            floats some = load_up_to(weights + at, end - at, 0);
            squares += some * some;
        }
        float scale = fmaxf(sqrtf(sum_of(squares) / width), min_scale);
        for (i64 at = start; at < end; at += LANES) {
            i64 count = end - at;
            floats gradient = load_up_to(gradients + at, count, 0) * scale;
            floats first = load_up_to(first_moments + at, count, 0), second = load_up_to(second_moments + at, count, 0);
            first += (gradient - first) * first_rate;
            second += (gradient * gradient - second) * second_rate;
            floats update = first / (square_root(second) * correction + (float)epsilon);
            store_up_to(weights + at, count, load_up_to(weights + at, count, 0) * kept - update * (step_size * scale));
            store_up_to(first_moments + at, count, first), store_up_to(second_moments + at, count, second);
        }
    }
    return NULL;
}
