/* Muon's step. A thread takes a whole matrix, which stays in its cache. training/optim.py has the same in torch. */
#include "kernels.h"

#if LANES > 4

#define ITERATIONS 5

typedef struct {
    float *weights, *gradients, *momentum;
    i64 rows, columns;
} Parameter;

typedef struct {
    i64 in_bf16, rows, columns, side; /* the side of the Gram matrix: the smaller of the two */
    const double *coefficients;
    float *partial, *scratch; /* matmul's */
} Work;

/* x times its transpose, or the other way round if x is tall. */
static void gram_of(Work work, const void *x, void *out) {
    int tall = work.rows > work.columns;
    i64 bf16 = work.in_bf16, outer = tall ? 1 : work.columns, inner = tall ? work.columns : 1;
    matmul(1, bf16, work.side, tall ? work.rows : work.columns, work.side, x, bf16, outer, inner, x, bf16, inner, outer,
           1, 0, 0, 0, 0, 0, 0, 1, out, bf16, work.partial, work.scratch);
}

/* alpha * left times right + beta * addend, of polynomials in one Gram matrix, whose product is symmetric. */
static void square_product(Work work, const void *left, const void *right, double alpha, double beta,
                           const void *addend, void *out) {
    i64 bf16 = work.in_bf16, side = work.side;
    matmul(1, bf16, side, side, side, left, bf16, side, 1, right, bf16, side, 1, alpha, 0, beta, addend, 0, 0, 0, 1, out,
           bf16, work.partial, work.scratch);
}

/* x times the factor, on its shorter side, + beta * x. */
static void apply(Work work, const void *factor, const void *x, double beta, void *out) {
    int tall = work.rows > work.columns;
    i64 bf16 = work.in_bf16;
    matmul(1, bf16, work.rows, work.side, work.columns, tall ? x : factor, bf16, work.side, 1, tall ? factor : x, bf16,
           work.columns, 1, 1, 0, beta, beta ? x : 0, 0, 0, 0, 0, out, bf16, work.partial, work.scratch);
}

INLINE void swap(float **one, float **other) {
    float *kept = *one;
    *one = *other, *other = kept;
}

/* The Newton-Schulz iteration. It gives whichever of `x` and `other` has the result. squares: [4, side, side]. */
static const float *orthogonalize(Work work, float *x, float *other, float *squares) {
    i64 area = work.side * work.side;
    double a = work.coefficients[0], b = work.coefficients[1], c = work.coefficients[2];
    float *gram = squares, *factor = gram + area, *product = factor + area, *spare = product + area;
    if (work.in_bf16 || work.rows * work.columns < 2 * area) {
        for (int iteration = 0; iteration < ITERATIONS; iteration++, swap(&x, &other)) {
            gram_of(work, x, gram);
            square_product(work, gram, gram, c, b, gram, factor);
            apply(work, factor, x, a, other);
        }
        return x;
    }
    /* The same steps, taken on the small square alone: half the arithmetic, but too coarse in bf16. */
    gram_of(work, x, gram);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        square_product(work, gram, gram, c, b, gram, factor);
        for (i64 at = 0; at < area; at += work.side + 1) factor[at] += a;
        if (iteration + 1 < ITERATIONS) {
            square_product(work, factor, gram, 1, 0, 0, spare);
            square_product(work, spare, factor, 1, 0, 0, gram);
        }
        if (iteration) square_product(work, factor, product, 1, 0, 0, spare);
        swap(&product, iteration ? &spare : &factor);
    }
    apply(work, product, x, 0, other);
    return other;
}

/* An update has an RMS of `learning_rate` times about `update_rms`. The gradients are used up. coefficients: [3].
   scratch: [threads, per_thread], which holds matmul's scratch, 3 of any matrix and 4 of its Gram matrix. */
Status muon(i64 threads, i64 in_bf16, const Parameter *parameters, i64 count, const double *coefficients,
            double momentum, double learning_rate, double update_rms, double weight_decay, float *scratch,
            i64 per_thread) {
    if (in_bf16 && LANES != 16) return "this build has no bf16 products";
    i64 next = 0;
#pragma omp parallel for schedule(static) num_threads(threads)
    for (i64 thread = 0; thread < threads; thread++)
        for (i64 index; (index = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED)) < count;) {
            Parameter own = parameters[index];
            i64 size = own.rows * own.columns, side = MIN(own.rows, own.columns);
            float *first = scratch + thread * per_thread, *x = first + matmul_scratch, keep = momentum;
            floats squares = {0};
            for (i64 at = 0; at < size; at += LANES) {
                floats gradient = load_up_to(own.gradients + at, size - at, 0);
                floats mean = gradient + keep * (load_up_to(own.momentum + at, size - at, 0) - gradient);
                floats nesterov = gradient + keep * (mean - gradient);
                store_up_to(own.momentum + at, size - at, mean), store_up_to(own.gradients + at, size - at, nesterov);
                squares += nesterov * nesterov;
            }
            float inverse_norm = 1 / fmaxf(sqrtf(sum_of(squares)), 1e-7f);
            for (i64 at = 0; at < size; at += LANES)
                store_either_up_to(x, in_bf16, at, size - at, load_up_to(own.gradients + at, size - at, 0) * inverse_norm);
            Work work = {in_bf16, own.rows, own.columns, side, coefficients, x + 2 * size, first};
            const float *update = orthogonalize(work, x, x + size, x + 3 * size);
            float decay = 1 - learning_rate * weight_decay, rate = learning_rate * update_rms * sqrt(size / side);
            for (i64 at = 0; at < size; at += LANES)
                store_up_to(own.weights + at, size - at, decay * load_up_to(own.weights + at, size - at, 0) -
                                                             rate * load_either_up_to(update, in_bf16, at, size - at));
        }
    return NULL;
}

#endif
