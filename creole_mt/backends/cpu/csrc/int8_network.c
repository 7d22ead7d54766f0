/* A whole int8 network: one call encodes a batch, and one takes a step of decoding. Between calls of smaller kernels,
   Python would hold up other threads, and activations would leave the cache. model/transformer.py has the same in torch. */
#include "kernels.h"

#ifdef HAS_BYTE_PRODUCTS

/* model/int8_network.py writes these. */
typedef struct {
    const int8_t *weights;
    const float *terms;
    i64 depth, columns;
} Linear;

typedef struct {
    const float *gain, *shift; /* With no shift, it is RMSNorm. With no gain, there is no norm. */
} Norm;

typedef struct {
    Norm norm;
    Linear input, output;
} Sublayer;

typedef struct {
    Sublayer attention, feed_forward, cross_attention; /* An encoder's has zeros from cross_attention on. */
    Linear memory;
} Layer;

typedef struct {
    const void *embedding;
    i64 embedding_is_bf16;
    const float *positions; /* T5 has none */
    Norm embedding_norm, final_norm;
    i64 num_layers;
    double embedding_scale, output_scale;
} Stack;

enum { RELU, GELU, GELU_TANH, SWISH };

typedef struct {
    i64 vocab_size, max_positions, width, heads, head_size, widest, pre_norm, activation;
    double epsilon, attention_scale;
    Stack encoder, decoder;
    Linear projection;
    Layer layers[]; /* the encoder's, and then the decoder's */
} Network;

/* Some rows on their way through the network. */
typedef struct {
    const Network *network;
    i64 threads, rows;
    float *x, *projected, *hidden; /* the residual stream, and each sublayer's first product and second input */
    uint8_t *bytes;
} Pass;

#define PRAGMA(text) _Pragma(#text)
#define EACH_ROW(pass, size)                                                                                          \
    PRAGMA(omp parallel for schedule(static) num_threads(pass.threads) if (pass.rows * size > 1 << 16))               \
    for (i64 row = 0; row < pass.rows; row++)

/* scratch: [3, rows, widest] floats, for the widest input or output in a layer; and then int8_linear's. */
static Pass make_pass(const Network *network, i64 threads, i64 rows, float *scratch) {
    i64 size = rows * network->widest;
    return (Pass){network, threads, rows, scratch, scratch + size, scratch + 2 * size, (uint8_t *)(scratch + 3 * size)};
}

INLINE void norm_row(const float *in, const Network *network, Norm norm, float *out) {
    i64 width = network->width;
    floats sum = {0}, squares = {0};
    for (i64 at = 0; norm.shift && at < width; at += LANES) sum += load(in + at);
    float mean = sum_of(sum) / width;
    for (i64 at = 0; at < width; at += LANES) squares += (load(in + at) - mean) * (load(in + at) - mean);
    float inverse = 1 / sqrtf(sum_of(squares) / width + (float)network->epsilon);
    for (i64 at = 0; at < width; at += LANES) {
        floats scaled = (load(in + at) - mean) * inverse * load(norm.gain + at);
        store(out + at, norm.shift ? scaled + load(norm.shift + at) : scaled);
    }
}

static void norm_rows(Pass pass, Norm norm, float *out) {
    i64 width = pass.network->width;
    if (!norm.gain) return;
    EACH_ROW(pass, width) norm_row(pass.x + row * width, pass.network, norm, out + row * width);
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

static void linear(Pass pass, const float *in, Linear own, float *out) {
    int8_linear(pass.threads, in, pass.rows, own.depth, own.weights, own.terms, own.columns, pass.bytes, out);
}

static void embed(const Network *network, const Stack *stack, i64 token, i64 position, float *out) {
    for (i64 at = 0, width = network->width; at < width; at += LANES) {
        floats scaled = load_either(stack->embedding, stack->embedding_is_bf16, token * width + at);
        scaled *= (float)stack->embedding_scale;
        store(out + at, stack->positions ? scaled + load(stack->positions + position * width + at) : scaled);
    }
}

static void begin_sublayer(Pass pass, const Sublayer *own) {
    if (pass.network->pre_norm) norm_rows(pass, own->norm, pass.hidden);
    linear(pass, pass.network->pre_norm ? pass.hidden : pass.x, own->input, pass.projected);
}

static void end_sublayer(Pass pass, const Sublayer *own, const float *in, float *spare) {
    i64 width = pass.network->width;
    linear(pass, in, own->output, spare);
    EACH_ROW(pass, width)
    for (i64 at = row * width; at < (row + 1) * width; at += LANES) store(pass.x + at, load(pass.x + at) + load(spare + at));
    if (!pass.network->pre_norm) norm_rows(pass, own->norm, pass.x);
}

static void feed_forward(Pass pass, const Sublayer *own) {
    i64 inner = own->output.depth, columns = own->input.columns, activation = pass.network->activation;
    int gated = columns > inner;
    float *active = gated ? pass.hidden : pass.projected;
    begin_sublayer(pass, own);
    EACH_ROW(pass, inner)
    for (i64 at = 0; at < inner; at += LANES) {
        const float *in = pass.projected + row * columns + at;
        floats values = activate(load(in), activation);
        store(active + row * inner + at, gated ? values * load(in + inner) : values);
    }
    end_sublayer(pass, own, active, gated ? pass.projected : pass.hidden);
}

static void finish_stack(Pass pass, const Stack *stack) {
    norm_rows(pass, stack->final_norm, pass.x);
    for (i64 at = 0; stack->output_scale && at < pass.rows * pass.network->width; at += LANES)
        store(pass.x + at, load(pass.x + at) * (float)stack->output_scale);
}

/* The memory has a block for each decoder layer, sentence and head: its keys [head_size, length] and then its values
   [length, head_size]. A step of decoding thus reads it straight through. */
INLINE i64 block_at(const Network *network, i64 layer, i64 total, i64 first_token, i64 length, i64 head) {
    return ((layer * total + first_token) * network->heads + head * length) * 2 * network->head_size;
}

/* The sentences from `cu_seqlens[0]` on, which make the rows of this pass. */
static Status encode_some(Pass pass, const i64 *tokens, const i64 *cu_seqlens, i64 sentences, i64 total,
                          const float *bias, i64 reach, float *memory) {
    const Network *network = pass.network;
    i64 heads = network->heads, head_size = network->head_size, inner = heads * head_size, starts[sentences + 1];
    float *projected = pass.projected;
    for (i64 sentence = 0; sentence <= sentences; sentence++) starts[sentence] = cu_seqlens[sentence] - cu_seqlens[0];
    for (i64 sentence = 0; sentence < sentences; sentence++)
        for (i64 row = starts[sentence]; row < starts[sentence + 1]; row++)
            embed(network, &network->encoder, tokens[cu_seqlens[0] + row], row - starts[sentence],
                  pass.x + row * network->width);
    norm_rows(pass, network->encoder.embedding_norm, pass.x);
    const Layer *layer = network->layers;
    for (; layer < network->layers + network->encoder.num_layers; layer++) {
        begin_sublayer(pass, &layer->attention);
        Status status = varlen_attention(pass.threads, starts, starts, sentences, 0, pass.rows, pass.rows, heads, head_size,
                                         projected, 3 * inner, projected + inner, 3 * inner, head_size, 1,
                                         projected + 2 * inner, 3 * inner, 0, 0, bias, reach, network->attention_scale,
                                         pass.hidden, 0, 0, 0, 0, 0, 0, 0);
        if (status) return status;
        end_sublayer(pass, &layer->attention, pass.hidden, projected);
        feed_forward(pass, &layer->feed_forward);
    }
    finish_stack(pass, &network->encoder);
    for (i64 index = 0; index < network->decoder.num_layers; index++) {
        linear(pass, pass.x, layer[index].memory, projected);
#pragma omp parallel for collapse(2) schedule(static) num_threads(pass.threads) if (pass.rows * inner > 1 << 15)
        for (i64 sentence = 0; sentence < sentences; sentence++)
            for (i64 head = 0; head < heads; head++) {
                i64 length = starts[sentence + 1] - starts[sentence];
                Matrix keys = from((Matrix){projected, 2 * inner}, starts[sentence], head * head_size);
                float *block = memory + block_at(network, index, total, cu_seqlens[sentence], length, head);
                transpose(keys, length, head_size, (Matrix){block, length}, length);
                for (i64 row = 0; row < length; row++)
                    memcpy(block + (length + row) * head_size, from(keys, row, inner).at, head_size * sizeof(float));
            }
    }
    return NULL;
}

static Status check_sources(const Network *network, const i64 *cu_seqlens, i64 sentences, i64 total, i64 longest) {
    if (!rises_to(cu_seqlens, sentences, total)) return "cu_seqlens must rise from 0 to the number of tokens";
    for (i64 sentence = 0; sentence < sentences; sentence++) {
        i64 length = cu_seqlens[sentence + 1] - cu_seqlens[sentence];
        if (!length || length > longest || !fits_on_stack(network->head_size, length))
            return "a source is empty, or too long";
    }
    return NULL;
}

/* tokens: [total]. bias: as in varlen_attention. memory: the output, [decoder layers, total, 2, heads, head_size]
   in size. Whole sentences of up to `most_rows` tokens go through at a time, and the scratch is for that many. */
Status int8_encode(i64 threads, const Network *network, const i64 *tokens, const i64 *cu_seqlens, i64 sentences, i64 total,
                   const float *bias, i64 reach, float *memory, i64 most_rows, float *scratch) {
    if (!all_below(tokens, total, network->vocab_size)) return "a token is outside the vocabulary";
    i64 longest = MIN(most_rows, network->encoder.positions ? network->max_positions : reach + 1);
    Status status = check_sources(network, cu_seqlens, sentences, total, longest);
    for (i64 first = 0, last = 0; !status && first < sentences; first = last) {
        while (last < sentences && cu_seqlens[last + 1] - cu_seqlens[first] <= most_rows) last++;
        Pass pass = make_pass(network, threads, cu_seqlens[last] - cu_seqlens[first], scratch);
        status = encode_some(pass, tokens, cu_seqlens + first, last - first, total, bias, reach, memory);
    }
    return status;
}

/* tokens: [rows], of the beams. cache: [decoder layers, ...]; it and the next four are as in paged_attention.
   cu_seqlens_q: where each sentence's beams start. memory: from int8_encode, with a vector's room after it.
   logits: [rows, vocab_size], the output. */
Status int8_step(i64 threads, const Network *network, const i64 *tokens, i64 rows, float *cache, i64 num_slots,
                 const i64 *slot_table, i64 kv_len, const float *bias, const i64 *cu_seqlens_q, const i64 *cu_seqlens_kv,
                 i64 sentences, i64 total, float *memory, float *logits, float *scratch) {
    if (!all_below(tokens, rows, network->vocab_size)) return "a token is outside the vocabulary";
    if (kv_len < 1 || (network->decoder.positions && kv_len > network->max_positions)) return "there is no such position";
    if (!rises_to(cu_seqlens_q, sentences, rows)) return "cu_seqlens must rise from 0 to the number of tokens";
    Status status = check_sources(network, cu_seqlens_kv, sentences, total, total);
    if (status) return status;
    Pass pass = make_pass(network, threads, rows, scratch);
    i64 heads = network->heads, head_size = network->head_size, inner = heads * head_size;
    float *projected = pass.projected, scale = attention_scale(network->attention_scale, head_size);
    for (i64 row = 0; row < rows; row++)
        embed(network, &network->decoder, tokens[row], kv_len - 1, pass.x + row * network->width);
    norm_rows(pass, network->decoder.embedding_norm, pass.x);
    for (i64 index = 0; index < network->decoder.num_layers; index++) {
        const Layer *layer = network->layers + network->encoder.num_layers + index;
        begin_sublayer(pass, &layer->attention);
        status = paged_attention(threads, rows, heads, head_size, projected, 3 * inner, projected + inner, 3 * inner,
                                 projected + 2 * inner, 3 * inner, cache + index * num_slots * 2 * inner, num_slots,
                                 slot_table, kv_len, bias, network->attention_scale, pass.hidden);
        if (status) return status;
        end_sublayer(pass, &layer->attention, pass.hidden, projected);

        begin_sublayer(pass, &layer->cross_attention);
#pragma omp parallel for collapse(2) schedule(dynamic, heads) num_threads(threads) if (rows > 4)
        for (i64 sentence = 0; sentence < sentences; sentence++)
            for (i64 head = 0; head < heads; head++) {
                i64 first = cu_seqlens_q[sentence], beams = cu_seqlens_q[sentence + 1] - first;
                i64 length = cu_seqlens_kv[sentence + 1] - cu_seqlens_kv[sentence];
                float *block = memory + block_at(network, index, total, cu_seqlens_kv[sentence], length, head);
                if (!beams) continue;
                for (i64 at = 0; at < 2 * head_size * length; at += 16) __builtin_prefetch(block + at, 0, 2);
                attend_sentence(from((Matrix){projected, inner}, first, head * head_size), (Matrix){block, length}, 1,
                                (Matrix){block + head_size * length, head_size}, (Matrix){0}, 0,
                                from((Matrix){pass.hidden, inner}, first, head * head_size), 0, 0, beams, length,
                                head_size, scale, 0);
            }
        end_sublayer(pass, &layer->cross_attention, pass.hidden, projected);
        feed_forward(pass, &layer->feed_forward);
    }
    finish_stack(pass, &network->decoder);
    linear(pass, pass.x, network->projection, logits);
    return NULL;
}

#endif
