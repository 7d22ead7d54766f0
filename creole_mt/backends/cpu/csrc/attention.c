/* Attention over listed places, so that beams share their past. */
#include "vectors.h"

#define PARTS 8 /* sums kept in registers at once */

/* Raised when any kernel's arguments change, so that an older build is not called with them. */
const int interface_version = 2;

INLINE void attend_once(const float *restrict query, const float *past, const i64 *places, i64 count, i64 width,
                        float *mixed) {
    float weights[count + LANES];
    for (i64 seen = 0; seen < count; seen += 4) {
        floats products[4] = {{0}};
        for (i64 at = 0; at < width; at += LANES)
#pragma GCC unroll 4
            for (int part = 0; part < 4; part++) {
                const float *key = past + places[MIN(seen + part, count - 1)] * 2 * width;
                products[part] += load_up_to(query + at, width - at, 0) * load_up_to(key + at, width - at, 0);
            }
        quad sums = sums_of(products);
        memcpy(weights + seen, &sums, sizeof sums);
    }
    store(weights + count, splat(-INFINITY));

    float largest = largest_in(weights, count), scale = 1 / sqrtf(width);
    floats total = {0};
    for (i64 at = 0; at < count; at += LANES) {
        floats shares = exp_of((load(weights + at) - largest) * scale);
        store(weights + at, shares);
        total += shares;
    }

    float share = 1 / sum_of(total);
    for (i64 first = 0; first < width; first += PARTS * LANES) {
        floats sums[PARTS] = {{0}};
        for (i64 seen = 0; seen < count; seen++) {
            const float *value = past + (places[seen] * 2 + 1) * width;
            for (i64 part = 0, at = first; part < PARTS; part++, at += LANES)
                if (at < width) sums[part] += weights[seen] * load_up_to(value + at, width - at, 0);
        }
        for (i64 part = 0, at = first; part < PARTS; part++, at += LANES)
            if (at < width) store_up_to(mixed + at, width - at, sums[part] * share);
    }
}

/* fused: [rows, 3, heads, width], each row's query, key and value. past: [heads, room, 2, width].
   A row reads the places in its row of lists [rows, count]; the last is its own to fill. mixed: [rows, heads, width]. */
void attend(i64 threads, const float *fused, i64 rows, i64 heads, i64 width, float *past, i64 room,
            const i64 *lists, i64 count, float *mixed) {
#pragma omp parallel for collapse(2) schedule(static) num_threads(threads) if (rows > 4)
    for (i64 head = 0; head < heads; head++)
        for (i64 row = 0; row < rows; row++) { /* neighbours read much the same places, which stay in the cache */
            const float *query = fused + (3 * row * heads + head) * width;
            const i64 *places = lists + row * count;
            float *own_past = past + head * room * 2 * width, *out = mixed + (row * heads + head) * width;
            for (int part = 0; part < 2; part++)
                memcpy(own_past + (2 * places[count - 1] + part) * width, query + (part + 1) * heads * width,
                       width * sizeof(float));
            /* Nearly every model has heads of 64, and a constant width unrolls. */
            if (width == 64) attend_once(query, own_past, places, count, 64, out);
            else attend_once(query, own_past, places, count, width, out);
        }
}
