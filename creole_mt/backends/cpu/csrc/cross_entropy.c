/* Label-smoothed cross-entropy, R-Drop and their gradient, while each row of logits is in the CPU's cache.
   training/loss.py has the same in torch. */
#include "simd.h"

INLINE void load_fp32(const void *logits, i64 is_bf16, i64 start, i64 vocab_size, float *restrict row) {
    if (!is_bf16) memcpy(row, (const float *)logits + start, vocab_size * sizeof *row);
    else for (i64 at = 0; at < vocab_size; at++) {
        uint32_t bits = (uint32_t)((const uint16_t *)logits)[start + at] << 16;
        memcpy(row + at, &bits, sizeof bits);
    }
}

/* Rounds to the nearest, and a tie to the even one. */
INLINE void store_fp32(const float *restrict row, void *logits, i64 is_bf16, i64 start, i64 vocab_size) {
    if (!is_bf16) memcpy((float *)logits + start, row, vocab_size * sizeof *row);
    else for (i64 at = 0; at < vocab_size; at++) {
        uint32_t bits;
        memcpy(&bits, row + at, sizeof bits);
        ((uint16_t *)logits)[start + at] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
}

/* Turns a row of logits into its softmax, and gives its loss. */
INLINE float softmax_loss(float *row, i64 vocab_size, i64 label, float smoothing) {
    float largest = max_in(row, vocab_size), label_logit = row[label] - largest;
    floats total = {0}, sum = {0};
    for (i64 at = 0; at < vocab_size; at += LANES) {
        floats exps = exp_of(load_up_to(row + at, vocab_size - at, -INFINITY) - largest);
        sum += load_up_to(row + at, vocab_size - at, largest) - largest;
        total += exps;
        store_up_to(row + at, vocab_size - at, exps);
    }
    float inverse_total = 1 / sum_of(total);
    for (i64 at = 0; at < vocab_size; at++) row[at] *= inverse_total;
    return -logf(inverse_total) - (1 - smoothing) * label_logit - smoothing / vocab_size * sum_of(sum);
}

/* Gives weight × (KL(p || q) + KL(q || p)), and adds its gradient to both.
   `log_ratios` are p's logits less q's: log(p / q), up to a constant that cancels. */
INLINE float add_symmetric_kl(float *restrict p, float *restrict q, const float *restrict log_ratios, i64 vocab_size,
                              float weight) {
    floats under_p = {0}, under_q = {0};
    for (i64 at = 0; at < vocab_size; at += LANES) {
        floats log_ratio = load_up_to(log_ratios + at, vocab_size - at, 0);
        under_p += log_ratio * load_up_to(p + at, vocab_size - at, 0);
        under_q += log_ratio * load_up_to(q + at, vocab_size - at, 0);
    }
    float mean_p = sum_of(under_p), mean_q = sum_of(under_q);
    for (i64 at = 0; at < vocab_size; at++) {
        float difference = p[at] - q[at];
        p[at] += weight * ((log_ratios[at] - mean_p) * p[at] + difference);
        q[at] -= weight * ((log_ratios[at] - mean_q) * q[at] + difference);
    }
    return weight * (mean_p - mean_q);
}

/* logits: [passes, rows, vocab_size] in fp32 or bf16, replaced by their gradient; R-Drop has two passes.
   labels and losses: [rows]. scratch: [threads, 3, vocab_size]. */
Status cross_entropy(i64 threads, void *logits, i64 is_bf16, i64 passes, i64 rows, i64 vocab_size,
                     const i64 *labels, double smoothing, double r_drop, float *losses, float *scratch) {
    if (!all_below(labels, rows, vocab_size)) return "a label is outside the vocabulary";
#pragma omp parallel for schedule(static) num_threads(threads)
    for (i64 thread = 0; thread < threads; thread++)
        for (i64 row = rows * thread / threads; row < rows * (thread + 1) / threads; row++) {
            float *p = scratch + thread * 3 * vocab_size, *q = p + vocab_size, *log_ratios = q + vocab_size;
            float loss = 0, uniform = smoothing / vocab_size;
            for (i64 pass = 0; pass < passes; pass++)
                load_fp32(logits, is_bf16, (pass * rows + row) * vocab_size, vocab_size, p + pass * vocab_size);
            if (passes == 2)
                for (i64 at = 0; at < vocab_size; at++) log_ratios[at] = p[at] - q[at];
            for (i64 pass = 0; pass < passes; pass++)
                loss += softmax_loss(p + pass * vocab_size, vocab_size, labels[row], smoothing);
            losses[row] = passes == 2 ? loss + add_symmetric_kl(p, q, log_ratios, vocab_size, r_drop / 2) : loss;
            for (i64 pass = 0; pass < passes; pass++) {
                float *grad = p + pass * vocab_size;
                for (i64 at = 0; at < vocab_size; at++) grad[at] -= uniform;
                grad[labels[row]] -= 1 - smoothing;
                store_fp32(grad, logits, is_bf16, (pass * rows + row) * vocab_size, vocab_size);
            }
        }
    return NULL;
}
