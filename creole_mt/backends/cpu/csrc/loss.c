/* Label-smoothed cross-entropy, R-Drop and their gradient, while each row of logits is in the cache. */
#include "vectors.h"

INLINE void widen(const void *logits, i64 is_bf16, i64 start, i64 tokens, float *restrict row) {
    if (!is_bf16) memcpy(row, (const float *)logits + start, tokens * sizeof *row);
    else for (i64 at = 0; at < tokens; at++) {
        uint32_t bits = (uint32_t)((const uint16_t *)logits)[start + at] << 16;
        memcpy(row + at, &bits, sizeof bits);
    }
}

/* Rounds to the nearest, and a tie to the even one. */
INLINE void narrow(const float *restrict row, void *logits, i64 is_bf16, i64 start, i64 tokens) {
    if (!is_bf16) memcpy((float *)logits + start, row, tokens * sizeof *row);
    else for (i64 at = 0; at < tokens; at++) {
        uint32_t bits;
        memcpy(&bits, row + at, sizeof bits);
        ((uint16_t *)logits)[start + at] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
}

/* Turns a row of logits into its softmax, and gives its loss. */
INLINE float soften(float *row, i64 tokens, i64 label, float smoothing) {
    float largest = largest_in(row, tokens), wanted = row[label] - largest;
    floats total = {0}, sum = {0};
    for (i64 at = 0; at < tokens; at += LANES) {
        floats shares = exp_of(load_up_to(row + at, tokens - at, -INFINITY) - largest);
        sum += load_up_to(row + at, tokens - at, largest) - largest;
        total += shares;
        store_up_to(row + at, tokens - at, shares);
    }
    float share = 1 / sum_of(total);
    for (i64 at = 0; at < tokens; at++) row[at] *= share;
    return -logf(share) - (1 - smoothing) * wanted - smoothing / tokens * sum_of(sum);
}

/* Gives weight × (KL(p || q) + KL(q || p)), and adds its gradient to both. `gaps` are p's logits less q's. */
INLINE float disagree(float *restrict p, float *restrict q, const float *restrict gaps, i64 tokens, float weight) {
    floats under_p = {0}, under_q = {0};
    for (i64 at = 0; at < tokens; at += LANES) {
        floats gap = load_up_to(gaps + at, tokens - at, 0);
        under_p += gap * load_up_to(p + at, tokens - at, 0);
        under_q += gap * load_up_to(q + at, tokens - at, 0);
    }
    float mean_p = sum_of(under_p), mean_q = sum_of(under_q);
    for (i64 at = 0; at < tokens; at++) {
        float apart = p[at] - q[at];
        p[at] += weight * ((gaps[at] - mean_p) * p[at] + apart);
        q[at] -= weight * ((gaps[at] - mean_q) * q[at] + apart);
    }
    return weight * (mean_p - mean_q);
}

/* logits: [passes, rows, tokens] in fp32 or bf16, replaced by their gradient; R-Drop has two passes.
   labels and losses: [rows]. room: [threads, 3, tokens]. */
void cross_entropy(i64 threads, void *logits, i64 is_bf16, i64 passes, i64 rows, i64 tokens, const i64 *labels,
                   double smoothing, double r_drop, float *losses, float *room) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (i64 thread = 0; thread < threads; thread++)
        for (i64 row = rows * thread / threads; row < rows * (thread + 1) / threads; row++) {
            float *p = room + thread * 3 * tokens, *q = p + tokens, *gaps = q + tokens;
            float loss = 0, spread = smoothing / tokens;
            for (i64 pass = 0; pass < passes; pass++)
                widen(logits, is_bf16, (pass * rows + row) * tokens, tokens, p + pass * tokens);
            if (passes == 2)
                for (i64 at = 0; at < tokens; at++) gaps[at] = p[at] - q[at];
            for (i64 pass = 0; pass < passes; pass++) loss += soften(p + pass * tokens, tokens, labels[row], smoothing);
            losses[row] = passes == 2 ? loss + disagree(p, q, gaps, tokens, r_drop / 2) : loss;
            for (i64 pass = 0; pass < passes; pass++) {
                float *own = p + pass * tokens;
                for (i64 at = 0; at < tokens; at++) own[at] -= spread;
                own[labels[row]] -= 1 - smoothing;
                narrow(own, logits, is_bf16, (pass * rows + row) * tokens, tokens);
            }
        }
}
