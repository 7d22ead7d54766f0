/* Variable-length attention over packed sentences, and its backward pass, which recomputes the weights. */
#include "kernels.h"

#define BLOCK 32 /* queries at a time */
#define MOST_PARTS (LANES == 16 ? 4 : 2) /* vectors across a tile of a product: what the registers hold */

/* A sentence's scratch is on the stack: 2 * (head_size + BLOCK) * kv_len floats. This keeps it to about 2 MB. */
const int max_scratch = 1 << 18, query_block = BLOCK;

int fits_on_stack(i64 head_size, i64 kv_len) { return (head_size + BLOCK) * kv_len <= max_scratch; }

/* Four rows by `parts` vectors of a product. Rows past the last repeat it, and are not stored. */
INLINE void product_tile(const float *left, i64 row_stride, i64 column_stride, Matrix right, Matrix out, i64 rows,
                         i64 depth, i64 columns, int parts, int accumulate) {
    floats sums[4][MOST_PARTS] = {{{0}}};
    for (i64 at = 0; at < depth; at++)
#pragma GCC unroll 4
        for (int row = 0; row < 4; row++)
#pragma GCC unroll 4
            for (int part = 0; part < parts; part++)
                sums[row][part] += left[MIN(row, rows - 1) * row_stride + at * column_stride] *
                                   load_up_to(from(right, at, part * LANES).at, columns, 0);
#pragma GCC unroll 4
    for (int row = 0; row < 4; row++)
#pragma GCC unroll 4
        for (int part = 0; part < parts; part++) {
            float *to = from(out, row, part * LANES).at;
            if (row < rows)
                store_up_to(to, columns, accumulate ? sums[row][part] + load_up_to(to, columns, 0) : sums[row][part]);
        }
}

/* out [rows, columns] = left [rows, depth] times right [depth, columns]. The strides are those of `left`. */
static void product(const float *left, i64 row_stride, i64 column_stride, Matrix right, Matrix out, i64 rows,
                    i64 depth, i64 columns, int accumulate) {
    for (i64 at = 0, parts; at < columns; at += LANES * (parts ? parts : 1)) {
        parts = MIN((columns - at) / LANES, MOST_PARTS);
        for (i64 row = 0; row < rows; row += 4) {
#define TILE(columns, parts)                                                                                          \
    product_tile(left + row * row_stride, row_stride, column_stride, from(right, 0, at), from(out, row, at),          \
                 rows - row, depth, columns, parts, accumulate)
            if (parts == MOST_PARTS) TILE(LANES, MOST_PARTS);
            else if (MOST_PARTS > 3 && parts == 3) TILE(LANES, MIN(3, MOST_PARTS));
            else if (parts == 2) TILE(LANES, 2);
            else if (parts == 1) TILE(LANES, 1);
            else TILE(columns - at, 1);
#undef TILE
        }
    }
}

/* The rows of `out` are padded with zeros to `padded` values, which is at most the next whole vector. */
void transpose(Matrix in, i64 rows, i64 columns, Matrix out, i64 padded) {
    for (i64 row = 0; row < rows; row += LANES)
        for (i64 column = 0; column < columns; column += LANES) {
            floats square[LANES];
            for (int lane = 0; lane < LANES; lane++)
                square[lane] =
                    row + lane < rows ? load_up_to(from(in, row + lane, column).at, columns - column, 0) : splat(0);
            transpose_square(square);
            for (int lane = 0; lane < MIN(LANES, columns - column); lane++)
                store_up_to(from(out, column + lane, row).at, padded - row, square[lane]);
        }
}

/* A head's rows lie far apart, so the CPU does not foresee them. */
INLINE void prefetch(Matrix matrix, i64 rows, i64 columns) {
    for (i64 row = 0; row < rows; row++)
        for (i64 column = 0; column < columns; column += 16) __builtin_prefetch(from(matrix, row, column).at, 0, 2);
}

/* Over the first `count` scores; the rest, up to `padded`, become 0. */
static void softmax(float *scores, i64 count, i64 padded, float scale) {
    for (i64 at = count; at < padded; at++) scores[at] = -INFINITY;
    float largest = max_in(scores, padded);
    floats total = {0};
    for (i64 at = 0; at < padded; at += LANES) {
        floats some = load(scores + at);
        floats exps = (floats)((ints)exp_of((some - largest) * scale) & (some != -INFINITY));
        store(scores + at, exps);
        total += exps;
    }
    float inverse_total = 1 / sum_of(total);
    for (i64 at = 0; at < padded; at += LANES) store(scores + at, load(scores + at) * inverse_total);
}

/* One head of one sentence. With `grads`, of the queries, keys and values, `output` is grad_output, and is read.
   `bias` and `grad_bias` point at the entry for a distance of 0. */
void attend_sentence(Matrix queries, Matrix keys, int keys_transposed, Matrix values, Matrix dropout,
                     const float *bias, Matrix output, Matrix *grads, float *grad_bias, i64 q_len, i64 kv_len,
                     i64 head_size, float scale, int causal) {
    float inverse_scale = 1 / scale; /* the softmax scales its scores, and must not scale the bias */
    i64 padded = (kv_len + LANES - 1) / LANES * LANES;
    float scratch[2 * (head_size + BLOCK) * padded];
    Matrix keys_t = {scratch, padded}, values_t = from(keys_t, head_size, 0);
    Matrix weights = from(values_t, head_size, 0), grad_scores = from(weights, BLOCK, 0);
    if (keys_transposed) keys_t = keys;
    else {
        prefetch(queries, q_len, head_size), prefetch(values, kv_len, head_size), prefetch(output, q_len, head_size);
        transpose(keys, kv_len, head_size, keys_t, padded);
    }
    for (int one = 0; grads && one < 3; one++) prefetch(grads[one], one ? kv_len : q_len, head_size);
    if (grads) transpose(values, kv_len, head_size, values_t, padded);

    for (i64 first = 0; first < q_len; first += BLOCK) {
        i64 rows = MIN(BLOCK, q_len - first);
        Matrix block = from(queries, first, 0), out = from(output, first, 0);
        product(block.at, block.stride, 1, keys_t, weights, rows, head_size, padded, 0);
        if (grads) product(out.at, out.stride, 1, values_t, grad_scores, rows, head_size, padded, 0);
        for (i64 row = 0; row < rows; row++) {
            float *weight = from(weights, row, 0).at, *grad = from(grad_scores, row, 0).at;
            const float *keep = dropout.at ? from(dropout, first + row, 0).at : 0;
            for (i64 at = 0; bias && at < kv_len; at++) weight[at] += bias[at - first - row] * inverse_scale;
            softmax(weight, causal ? first + row + 1 : kv_len, padded, scale);
            if (grads) { /* back through dropout and the softmax */
                for (i64 at = 0; keep && at < kv_len; at++) grad[at] *= keep[at];
                floats total = {0};
                for (i64 at = 0; at < padded; at += LANES) total += load(weight + at) * load(grad + at);
                float mean = sum_of(total);
                for (i64 at = 0; at < padded; at += LANES)
                    store(grad + at, load(weight + at) * (load(grad + at) - mean) * scale);
                for (i64 at = 0; bias && at < kv_len; at++) grad_bias[at - first - row] += grad[at] * inverse_scale;
            }
            for (i64 at = 0; keep && at < kv_len; at++) weight[at] *= keep[at];
        }
        if (!grads) {
            product(weights.at, padded, 1, values, out, rows, kv_len, head_size, 0);
            continue;
        }
        product(grad_scores.at, padded, 1, keys, from(grads[0], first, 0), rows, kv_len, head_size, 0);
        product(grad_scores.at, 1, padded, block, grads[1], kv_len, rows, head_size, first > 0);
        product(weights.at, 1, padded, out, grads[2], kv_len, rows, head_size, first > 0);
    }
}

int rises_to(const i64 *cu_seqlens, i64 sentences, i64 total) {
    for (i64 sentence = 0; sentence < sentences; sentence++)
        if (cu_seqlens[sentence + 1] < cu_seqlens[sentence]) return 0;
    return cu_seqlens[0] == 0 && cu_seqlens[sentences] == total;
}

/* Sentence s has the queries from cu_seqlens_q[s] to cu_seqlens_q[s + 1], and likewise its keys and values.
   queries: [total_q, heads, head_size], with a stride for each token; keys and values: [total_kv, ...].
   Keys may be transposed in memory, with a vector's room after the last. output is contiguous.
   The gradients have a stride for each token too.
   dropout: [total_q, heads, dropout_len] factors for the weights, or null.
   bias: [heads, 2 * reach + 1], added to the scores by a key's position less the query's, from -reach; or null.
   grad_bias: [sentences, ...], zeroed. Each sentence has its own, so that no sum depends on the threads.
   Without `grad_queries` this is the forward pass. With it, `output` holds grad_output. */
Status varlen_attention(i64 threads, const i64 *cu_seqlens_q, const i64 *cu_seqlens_kv, i64 sentences, i64 causal,
                        i64 total_q, i64 total_kv, i64 heads, i64 head_size, float *queries, i64 q_stride,
                        float *keys, i64 k_stride, i64 k_head_stride, i64 k_feature_stride, float *values,
                        i64 v_stride, float *dropout, i64 dropout_len, const float *bias, i64 reach,
                        double given_scale, float *output, float *grad_queries, i64 grad_q_stride,
                        float *grad_keys, i64 grad_k_stride, float *grad_values, i64 grad_v_stride, float *grad_bias) {
    if (!rises_to(cu_seqlens_q, sentences, total_q) || !rises_to(cu_seqlens_kv, sentences, total_kv))
        return "cu_seqlens must rise from 0 to the number of tokens";
    for (i64 sentence = 0; sentence < sentences; sentence++) {
        i64 q_len = cu_seqlens_q[sentence + 1] - cu_seqlens_q[sentence];
        i64 kv_len = cu_seqlens_kv[sentence + 1] - cu_seqlens_kv[sentence];
        if (q_len && !kv_len) return "a sentence has queries and no keys";
        if (grad_queries && kv_len && !q_len) return "the backward pass needs queries for every sentence";
        if (causal && q_len != kv_len) return "causal attention needs as many keys as queries";
        if (dropout && kv_len > dropout_len) return "a sentence is longer than the dropout mask";
        if (bias && (q_len > reach + 1 || kv_len > reach + 1)) return "a sentence is longer than the bias";
        if (!fits_on_stack(head_size, kv_len)) return "a sentence is too long for the stack";
    }
    int keys_transposed = k_feature_stride != 1;
    float scale = attention_scale(given_scale, head_size);
#pragma omp parallel for collapse(2) schedule(dynamic, heads) num_threads(threads) if (total_q > 4)
    for (i64 sentence = 0; sentence < sentences; sentence++)
        for (i64 head = 0; head < heads; head++) {
            i64 query = cu_seqlens_q[sentence], q_len = cu_seqlens_q[sentence + 1] - query;
            i64 key = cu_seqlens_kv[sentence], kv_len = cu_seqlens_kv[sentence + 1] - key;
            i64 column = head * head_size, width = heads * head_size;
            if (!q_len) continue;
            Matrix head_keys = {keys + head * k_head_stride + key * k_stride,
                                keys_transposed ? k_feature_stride : k_stride};
            Matrix grads[3], head_dropout = {0};
            if (dropout) head_dropout = from((Matrix){dropout, heads * dropout_len}, query, head * dropout_len);
            if (grad_queries) {
                grads[0] = from((Matrix){grad_queries, grad_q_stride}, query, column);
                grads[1] = from((Matrix){grad_keys, grad_k_stride}, key, column);
                grads[2] = from((Matrix){grad_values, grad_v_stride}, key, column);
            }
            i64 distances = 2 * reach + 1, centre = head * distances + reach;
            attend_sentence(from((Matrix){queries, q_stride}, query, column), head_keys, keys_transposed,
                            from((Matrix){values, v_stride}, key, column), head_dropout, bias ? bias + centre : 0,
                            from((Matrix){output, width}, query, column), grad_queries ? grads : 0,
                            grad_bias ? grad_bias + sentence * heads * distances + centre : 0, q_len, kv_len,
                            head_size, scale, causal);
        }
    return NULL;
}
