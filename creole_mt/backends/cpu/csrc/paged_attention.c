/* Paged attention: one new query for each beam, over the KV-cache slots that the beam lists. */
#include "kernels.h"

#define ACCUMULATORS 8       /* vectors of output kept in registers at once */
#define MAX_KV_LEN (1 << 18) /* a query's weights are on the stack */

/* One head of one beam. cache: [slots, 2, head_size], a key and then a value. */
INLINE void attend_one(const float *restrict query, const float *cache, const i64 *slots, i64 kv_len,
                       i64 head_size, float scale, const float *bias, float *output) {
    float weights[kv_len + LANES];
    for (i64 position = 0; position < kv_len; position += 4) {
        floats products[4] = {{0}};
        for (i64 at = 0; at < head_size; at += LANES)
#pragma GCC unroll 4
            for (int part = 0; part < 4; part++) {
                const float *key = cache + slots[MIN(position + part, kv_len - 1)] * 2 * head_size;
                products[part] += load_up_to(query + at, head_size - at, 0) * load_up_to(key + at, head_size - at, 0);
            }
        quad sums = sums_of(products);
        memcpy(weights + position, &sums, sizeof sums);
    }
    for (i64 at = 0; bias && at < kv_len; at++) weights[at] += bias[at] / scale; /* the softmax scales it back */
    store(weights + kv_len, splat(-INFINITY));

    /* The softmax. Dividing by its total waits for the output. */
    float largest = max_in(weights, kv_len);
    floats total = {0};
    for (i64 at = 0; at < kv_len; at += LANES) {
        floats exps = exp_of((load(weights + at) - largest) * scale);
        store(weights + at, exps);
        total += exps;
    }

    float inverse_total = 1 / sum_of(total);
    for (i64 first = 0; first < head_size; first += ACCUMULATORS * LANES) {
        floats sums[ACCUMULATORS] = {{0}};
        for (i64 position = 0; position < kv_len; position++) {
            const float *value = cache + (slots[position] * 2 + 1) * head_size;
            for (i64 part = 0, at = first; part < ACCUMULATORS; part++, at += LANES)
                if (at < head_size) sums[part] += weights[position] * load_up_to(value + at, head_size - at, 0);
        }
        for (i64 part = 0, at = first; part < ACCUMULATORS; part++, at += LANES)
            if (at < head_size) store_up_to(output + at, head_size - at, sums[part] * inverse_total);
    }
}

/* queries, keys, values: [rows, heads, head_size], with a stride for each row. output: the same, contiguous.
   cache: [heads, num_slots, 2, head_size]. slot_table: [rows, kv_len], the slot of each position of each beam.
   A row's new key and value are written to its last slot. bias: [heads, kv_len], or null. */
Status paged_attention(i64 threads, i64 rows, i64 heads, i64 head_size, const float *queries, i64 q_stride,
                       const float *keys, i64 k_stride, const float *values, i64 v_stride, float *cache,
                       i64 num_slots, const i64 *slot_table, i64 kv_len, const float *bias, double given_scale,
                       float *output) {
    if (kv_len < 1 || kv_len > MAX_KV_LEN) return "a beam has no slots, or too many";
    if (!all_below(slot_table, rows * kv_len, num_slots)) return "a slot is outside the cache";
    float scale = attention_scale(given_scale, head_size);
#pragma omp parallel for collapse(2) schedule(static) num_threads(threads) if (rows > 4)
    for (i64 head = 0; head < heads; head++)
        for (i64 row = 0; row < rows; row++) { /* neighbours read much the same slots, which stay near the CPU */
            const float *query = queries + row * q_stride + head * head_size;
            const i64 *slots = slot_table + row * kv_len;
            float *head_cache = cache + head * num_slots * 2 * head_size;
            float *new_slot = head_cache + slots[kv_len - 1] * 2 * head_size;
            float *out = output + (row * heads + head) * head_size;
            memcpy(new_slot, keys + row * k_stride + head * head_size, head_size * sizeof(float));
            memcpy(new_slot + head_size, values + row * v_stride + head * head_size, head_size * sizeof(float));
            /* The CPU cannot foresee which slots the next beam has, other than this one's. */
            for (i64 position = 0; row + 1 < rows && position < kv_len; position++)
                if (slots[kv_len + position] != slots[position])
                    for (i64 at = 0; at < 2 * head_size; at += 16)
                        __builtin_prefetch(head_cache + slots[kv_len + position] * 2 * head_size + at);
            const float *head_bias = bias ? bias + head * kv_len : 0;
            /* Nearly every model has heads of 64, and a constant size unrolls. */
            if (head_size == 64) attend_one(query, head_cache, slots, kv_len, 64, scale, head_bias, out);
            else attend_one(query, head_cache, slots, kv_len, head_size, scale, head_bias, out);
        }
    return NULL;
}
