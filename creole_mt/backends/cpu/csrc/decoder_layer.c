/* One int8 decoder layer for one step of decoding, in a single call. With few beams, calling each kernel from
   Python takes longer than their arithmetic. model/transformer.py has the same in torch. */
#include "kernels.h"

#ifdef HAS_BYTE_PRODUCTS

typedef struct {
    const int8_t *weights;
    const float *terms;
    i64 depth, columns;
} Linear;

typedef struct {
    const float *gain, *shift; /* of its norm. With no shift, that is RMSNorm. */
    Linear input, output;
} Sublayer;

enum { RELU, GELU, GELU_TANH, SWISH };

typedef struct {
    Sublayer attention, cross_attention, feed_forward;
    i64 heads, pre_norm, activation;
    double epsilon, scale;
} Layer;

INLINE void norm_row(const float *in, i64 width, const Sublayer *own, float epsilon, float *out) {
    floats sum = {0}, squares = {0};
    for (i64 at = 0; own->shift && at < width; at += LANES) sum += load(in + at);
    float mean = sum_of(sum) / width;
    for (i64 at = 0; at < width; at += LANES) squares += (load(in + at) - mean) * (load(in + at) - mean);
    float inverse = 1 / sqrtf(sum_of(squares) / width + epsilon);
    for (i64 at = 0; at < width; at += LANES) {
        floats scaled = (load(in + at) - mean) * inverse * load(own->gain + at);
        store(out + at, own->shift ? scaled + load(own->shift + at) : scaled);
    }
}

/* By formula 7.1.26 of Abramowitz and Stegun, whose error is below 2e-7. */
INLINE floats gelu(floats x) {
    floats size = maximum(x, -x), t = 1 / (1 + 0.3275911f * 0.707106781f * size);
    floats series = (((1.061405429f * t - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f;
    return maximum(x, splat(0)) - 0.5f * size * series * t * exp_of(-0.5f * x * x);
}

INLINE floats activate(floats x, i64 activation) {
    if (activation == RELU) return maximum(splat(0), x);
    if (activation == GELU) return gelu(x);
    return x * (activation == SWISH ? sigmoid(x) : gelu_tanh_gate(x));
}

static void linear(i64 threads, const float *in, i64 rows, const Linear *own, uint8_t *scratch, float *out) {
    int8_linear(threads, in, rows, own->depth, own->weights, own->terms, own->columns, scratch, out);
}

/* x: [rows, width], replaced by the layer's output. The arguments from `cache` to `bias` are paged_attention's,
   and those from `cu_seqlens_q` to `values` are varlen_attention's, of the source.
   scratch: [2, rows, widest] floats, for the widest input or output of a linear layer; and then int8_linear's. */
Status decoder_layer(i64 threads, const Layer *layer, float *x, i64 rows, float *cache, i64 num_slots,
                     const i64 *slot_table, i64 kv_len, const float *bias, const i64 *cu_seqlens_q,
                     const i64 *cu_seqlens_kv, i64 sentences, i64 total_kv, float *keys, i64 k_stride,
                     i64 k_head_stride, i64 k_feature_stride, float *values, i64 widest, float *scratch) {
    const Sublayer *sublayers[] = {&layer->attention, &layer->cross_attention, &layer->feed_forward};
    i64 width = layer->attention.input.depth, heads = layer->heads;
    float *projected = scratch, *hidden = projected + rows * widest;
    uint8_t *bytes = (uint8_t *)(hidden + rows * widest);
    for (int index = 0; index < 3; index++) {
        const Sublayer *own = sublayers[index];
        i64 inner = own->output.depth, columns = own->input.columns;
        Status status = NULL;
        for (i64 row = 0; layer->pre_norm && row < rows; row++)
            norm_row(x + row * width, width, own, layer->epsilon, hidden + row * width);
        linear(threads, layer->pre_norm ? hidden : x, rows, &own->input, bytes, projected);
        if (own == &layer->attention)
            status = paged_attention(threads, rows, heads, inner / heads, projected, columns, projected + inner,
                                     columns, projected + 2 * inner, columns, cache, num_slots, slot_table, kv_len,
                                     bias, layer->scale, hidden);
        else if (own == &layer->cross_attention)
            status = varlen_attention(threads, cu_seqlens_q, cu_seqlens_kv, sentences, 0, rows, total_kv, heads,
                                      inner / heads, projected, columns, keys, k_stride, k_head_stride,
                                      k_feature_stride, values, inner, 0, 0, 0, 0, layer->scale, hidden,
                                      0, 0, 0, 0, 0, 0, 0);
        else
#pragma omp parallel for schedule(static) num_threads(threads) if (rows * inner > 1 << 16)
            for (i64 row = 0; row < rows; row++)
                for (i64 at = 0; at < inner; at += LANES) {
                    const float *in = projected + row * columns + at;
                    floats active = activate(load(in), layer->activation);
                    store(hidden + row * inner + at, columns > inner ? active * load(in + inner) : active); /* a GLU */
                }
        if (status) return status;
        linear(threads, hidden, rows, &own->output, bytes, projected);
        for (i64 at = 0; at < rows * width; at += LANES) store(x + at, load(x + at) + load(projected + at));
        for (i64 row = 0; !layer->pre_norm && row < rows; row++)
            norm_row(x + row * width, width, own, layer->epsilon, x + row * width);
    }
    return NULL;
}

#endif
