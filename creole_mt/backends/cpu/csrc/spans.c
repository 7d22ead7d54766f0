/* Attention within sentences that lie end to end, and its gradient. The weights are worked out anew, not kept. */
#include "vectors.h"

#define BLOCK 32 /* queries at a time */

typedef struct {
    float *at;
    i64 pitch; /* from one row to the next */
} Matrix;

INLINE Matrix from(Matrix matrix, i64 row, i64 column) {
    return (Matrix){matrix.at + row * matrix.pitch + column, matrix.pitch};
}

/* Four rows by `parts` vectors of a product. Rows past the last repeat it, and are not stored. */
INLINE void product_tile(const float *left, i64 down, i64 along, Matrix right, Matrix out, i64 rows, i64 depth,
                         i64 columns, int parts, int adds) {
    floats sums[4][2] = {{{0}}};
    for (i64 at = 0; at < depth; at++)
#pragma GCC unroll 4
        for (int row = 0; row < 4; row++)
            for (int part = 0; part < parts; part++)
                sums[row][part] += left[MIN(row, rows - 1) * down + at * along] *
                                   load_up_to(from(right, at, part * LANES).at, columns, 0);
#pragma GCC unroll 4
    for (int row = 0; row < 4; row++)
        for (int part = 0; part < parts && row < rows; part++) {
            float *to = from(out, row, part * LANES).at;
            store_up_to(to, columns, adds ? sums[row][part] + load_up_to(to, columns, 0) : sums[row][part]);
        }
}

/* out [rows, columns] = left [rows, depth] times right [depth, columns]; `left` steps by `down` and `along`. */
static void product(const float *left, i64 down, i64 along, Matrix right, Matrix out, i64 rows, i64 depth,
                    i64 columns, int adds) {
    for (i64 row = 0; row < rows; row += 4)
        for (i64 at = 0; at < columns;) {
            const float *own = left + row * down;
            Matrix in = from(right, 0, at), to = from(out, row, at);
            if (columns - at >= 2 * LANES) {
                product_tile(own, down, along, in, to, rows - row, depth, LANES, 2, adds);
                at += LANES;
            } else if (columns - at >= LANES) product_tile(own, down, along, in, to, rows - row, depth, LANES, 1, adds);
            else product_tile(own, down, along, in, to, rows - row, depth, columns - at, 1, adds);
            at += LANES;
        }
}

static void transpose(Matrix in, i64 rows, i64 columns, Matrix out) {
    for (i64 column = 0; column < columns; column++) {
        float *to = from(out, column, 0).at;
        store(to + out.pitch - LANES, splat(0));
        for (i64 row = 0; row < rows; row++) to[row] = *from(in, row, column).at;
    }
}

/* Over the first `count` scores; the rest, up to `padded`, become 0. */
static void softmax(float *scores, i64 count, i64 padded, float scale) {
    for (i64 at = count; at < padded; at++) scores[at] = -INFINITY;
    float largest = largest_in(scores, padded);
    floats total = {0};
    for (i64 at = 0; at < padded; at += LANES) {
        floats own = load(scores + at);
        floats shares = (floats)((ints)exp_of((own - largest) * scale) & (own != -INFINITY));
        store(scores + at, shares);
        total += shares;
    }
    float share = 1 / sum_of(total);
    for (i64 at = 0; at < padded; at += LANES) store(scores + at, load(scores + at) * share);
}

/* One head of one sentence. With `gradients`, `mixed` is the output's gradient, and is read. */
static void attend_span(Matrix queries, Matrix keys, int across, Matrix values, Matrix kept, Matrix mixed,
                        Matrix *gradients, i64 asking, i64 known, i64 width, int causal) {
    i64 padded = (known + LANES - 1) / LANES * LANES;
    float room[2 * (width + BLOCK) * padded], scale = 1 / sqrtf(width);
    Matrix keys_across = {room, padded}, values_across = from(keys_across, width, 0);
    Matrix weights = from(values_across, width, 0), slopes = from(weights, BLOCK, 0);
    if (across) keys_across = keys;
    else transpose(keys, known, width, keys_across);
    if (gradients) transpose(values, known, width, values_across);

    for (i64 first = 0; first < asking; first += BLOCK) {
        i64 rows = MIN(BLOCK, asking - first);
        Matrix asked = from(queries, first, 0), out = from(mixed, first, 0);
        product(asked.at, asked.pitch, 1, keys_across, weights, rows, width, padded, 0);
        if (gradients) product(out.at, out.pitch, 1, values_across, slopes, rows, width, padded, 0);
        for (i64 row = 0; row < rows; row++) {
            float *weight = from(weights, row, 0).at, *slope = from(slopes, row, 0).at;
            const float *keep = kept.at ? from(kept, first + row, 0).at : 0;
            softmax(weight, causal ? first + row + 1 : known, padded, scale);
            if (gradients) {
                for (i64 at = 0; keep && at < known; at++) slope[at] *= keep[at];
                floats total = {0};
                for (i64 at = 0; at < padded; at += LANES) total += load(weight + at) * load(slope + at);
                float mean = sum_of(total);
                for (i64 at = 0; at < padded; at += LANES)
                    store(slope + at, load(weight + at) * (load(slope + at) - mean) * scale);
            }
            for (i64 at = 0; keep && at < known; at++) weight[at] *= keep[at];
        }
        if (!gradients) {
            product(weights.at, padded, 1, values, out, rows, known, width, 0);
            continue;
        }
        product(slopes.at, padded, 1, keys, from(gradients[0], first, 0), rows, known, width, 0);
        product(slopes.at, 1, padded, asked, gradients[1], known, rows, width, first > 0);
        product(weights.at, 1, padded, out, gradients[2], known, rows, width, first > 0);
    }
}

/* Sentence s has the queries from query_starts[s] to query_starts[s + 1], and likewise its keys and values.
   Those three: [heads, tokens, width], by their strides. Keys may lie across, with a vector's room after them.
   mixed and the gradients: [tokens, heads, width]. kept: [queries, heads, longest] dropout's factors, or null.
   With no gradients it works out `mixed`. */
void attend_spans(i64 threads, const i64 *query_starts, const i64 *key_starts, i64 sentences, i64 causal,
                  i64 heads, i64 width, float *queries, i64 query_head, i64 query_pitch,
                  float *keys, i64 key_head, i64 key_pitch, i64 key_step, float *values, i64 value_head,
                  i64 value_pitch, float *kept, i64 longest, float *mixed,
                  float *query_gradient, float *key_gradient, float *value_gradient) {
    int across = key_step != 1;
#pragma omp parallel for collapse(2) schedule(dynamic, heads) num_threads(threads) if (query_starts[sentences] > 4)
    for (i64 sentence = 0; sentence < sentences; sentence++)
        for (i64 head = 0; head < heads; head++) {
            i64 query = query_starts[sentence], key = key_starts[sentence], at = head * width, dense = heads * width;
            i64 asking = query_starts[sentence + 1] - query, known = key_starts[sentence + 1] - key;
            if (!asking) continue;
            Matrix own_queries = from((Matrix){queries, query_pitch}, query, head * query_head);
            Matrix own_keys = {keys + head * key_head + key * key_pitch, across ? key_step : key_pitch};
            Matrix own_values = from((Matrix){values, value_pitch}, key, head * value_head);
            Matrix gradients[3], own_kept = {0};
            if (kept) own_kept = from((Matrix){kept, heads * longest}, query, head * longest);
            if (query_gradient) {
                gradients[0] = from((Matrix){query_gradient, dense}, query, at);
                gradients[1] = from((Matrix){key_gradient, dense}, key, at);
                gradients[2] = from((Matrix){value_gradient, dense}, key, at);
            }
            attend_span(own_queries, own_keys, across, own_values, own_kept, from((Matrix){mixed, dense}, query, at),
                        query_gradient ? gradients : 0, asking, known, width, causal);
        }
}
