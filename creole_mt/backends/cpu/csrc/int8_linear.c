/* An int8 linear layer with dynamic quantization. Each row of input has its own scale, so it does not
   depend on its batch. */
#include "kernels.h"

#ifdef HAS_BYTE_PRODUCTS

#if defined(__AVX512VNNI__)
#define TILE_ROWS 6
#define TILE_VECTORS 4
const int sums_in_int16 = 0;
/* To each lane, add the products of four unsigned and four signed bytes. */
INLINE ints add_products(ints sums, ints inputs, ints weights) {
    /* With the intrinsic, GCC copies every sum through another register. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
}
#elif defined(NEON)
#define TILE_ROWS 6
#define TILE_VECTORS 4
const int sums_in_int16 = 0;
/* Here both are signed, so a quantized input runs from -128. */
INLINE ints add_products(ints sums, ints inputs, ints weights) {
    return vdotq_s32(sums, (int8x16_t)weights, (int8x16_t)inputs);
}
#else
#define SUMS_IN_INT16 1
#define TILE_ROWS 4
#define TILE_VECTORS 2
/* Widening costs as much as multiplying, so each half of a lane first sums eight products in 16 bits.
   quantization.py scales the weights so that no input can overflow that. */
const int sums_in_int16 = 1;
INLINE ints add_products(ints sums, ints inputs, ints weights) {
    sums = (ints)_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)inputs, (__m256i)weights));
    __asm__("" : "+x"(sums)); /* the same copies */
    return sums;
}
#endif

#define PANEL (TILE_VECTORS * LANES)
#define ROWS_TOGETHER 12
#define BAND_BYTES (1 << 17)
const int panel_width = PANEL;

typedef uint8_t bytes __attribute__((vector_size(LANES)));

/* A row of input that stands for zero + scale * values. `depth` is a multiple of 16. */
typedef struct {
    float zero, scale;
    uint8_t values[];
} QuantizedRow;

INLINE QuantizedRow *row_of(uint8_t *scratch, i64 row, i64 depth) {
    return (QuantizedRow *)(scratch + row * (depth + 64));
}

static void quantize_row(const float *input, i64 depth, QuantizedRow *quantized) {
    floats highest = load(input), negated_lowest = -highest;
    for (i64 at = LANES; at < depth; at += LANES) {
        highest = maximum(highest, load(input + at));
        negated_lowest = maximum(negated_lowest, -load(input + at));
    }
    float minimum = -max_of(negated_lowest), scale = (max_of(highest) - minimum) / 255;
    float inverse = scale > 1e-30f ? 1 / scale : 0;
    for (i64 at = 0; at < depth; at += LANES) {
        ints wide = __builtin_convertvector((load(input + at) - minimum) * inverse + 0.5f, ints);
#if LANES == 16
        bytes narrow = (bytes)_mm512_cvtepi32_epi8((__m512i)wide);
#elif defined(NEON)
        bytes narrow = __builtin_convertvector(wide - 128, bytes);
#else
        __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)wide),
                                          _mm256_extracti128_si256((__m256i)wide, 1));
        bytes narrow = (bytes)_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#endif
        memcpy(quantized->values + at, &narrow, sizeof narrow);
    }
#ifdef NEON
    minimum += 128 * scale;
#endif
    quantized->zero = minimum, quantized->scale = scale;
}

/* Add the products of four inputs of each row, from `at`, to `sums`. */
INLINE void multiply_four(uint8_t *scratch, i64 depth, const int8_t *panel, i64 at, ints sums[][TILE_VECTORS]) {
    ints weights[TILE_VECTORS];
#pragma GCC unroll 4
    for (int part = 0; part < TILE_VECTORS; part++)
        memcpy(&weights[part], panel + at * PANEL + part * sizeof(ints), sizeof(ints));
#pragma GCC unroll 6
    for (int row = 0; row < TILE_ROWS; row++) {
        int32_t four;
        memcpy(&four, row_of(scratch, row, depth)->values + at, sizeof four);
#pragma GCC unroll 4
        for (int part = 0; part < TILE_VECTORS; part++)
            sums[row][part] = add_products(sums[row][part], four + (ints){0}, weights[part]);
    }
}

/* One tile of the output. Rows past the last are worked out from stale scratch, and not stored.
   Meanwhile it prefetches from `ahead` on, `pace` bytes for every four inputs. */
INLINE void multiply_tile(uint8_t *scratch, i64 rows, i64 depth, const int8_t *panel, const float *terms,
                          i64 columns, float *output, i64 stride, const int8_t *ahead, i64 pace) {
    ints sums[TILE_ROWS][TILE_VECTORS] = {{{0}}};
#ifndef SUMS_IN_INT16
    for (i64 at = 0; at < depth; at += 4, ahead += pace) {
        __builtin_prefetch(ahead, 0, 2);
        multiply_four(scratch, depth, panel, at, sums);
    }
#else
    for (i64 first = 0; first < depth; first += 16, ahead += 4 * pace) {
        __builtin_prefetch(ahead, 0, 2);
        ints narrow[TILE_ROWS][TILE_VECTORS] = {{{0}}};
#pragma GCC unroll 4
        for (int at = 0; at < 16; at += 4) multiply_four(scratch, depth, panel, first + at, narrow);
#pragma GCC unroll 6
        for (int row = 0; row < TILE_ROWS; row++)
            for (int part = 0; part < TILE_VECTORS; part++)
                sums[row][part] += (ints)_mm256_madd_epi16((__m256i)narrow[row][part], _mm256_set1_epi16(1));
    }
#endif
    float tile[TILE_ROWS][PANEL];
    int whole = rows >= TILE_ROWS && columns >= PANEL;
#pragma GCC unroll 6
    for (int row = 0; row < TILE_ROWS; row++) {
        const QuantizedRow *quantized = row_of(scratch, row, depth);
#pragma GCC unroll 4
        for (int part = 0; part < TILE_VECTORS; part++) {
            const float *own = terms + part * LANES;
            floats products = __builtin_convertvector(sums[row][part], floats) * load(own);
            floats values = products * quantized->scale +
                            (load(own + PANEL) * quantized->zero + load(own + 2 * PANEL));
            store((whole ? output + row * stride : tile[row]) + part * LANES, values);
        }
    }
    if (!whole)
        for (i64 row = 0; row < MIN(rows, TILE_ROWS); row++)
            memcpy(output + row * stride, tile[row], MIN(columns, PANEL) * sizeof(float));
}

/* `depth` and `columns` are the layer's input and output features.
   input: [rows, depth]. output: [rows, columns]. weights: [panels, depth / 4, PANEL, 4].
   terms: [panels, 3, PANEL], each output's scale, sum of weights and bias.
   scratch: [rows + 8, depth + 64]. */
Status int8_linear(i64 threads, const float *input, i64 rows, i64 depth, const int8_t *weights, const float *terms,
                   i64 columns, uint8_t *scratch, float *output) {
    /* A band of weights stays in the cache while all rows pass it, a few at a time. */
    i64 panels = (columns + PANEL - 1) / PANEL, bands = (columns * depth + BAND_BYTES - 1) / BAND_BYTES;
    if (rows < threads * ROWS_TOGETHER) bands = (bands + threads - 1) / threads * threads;
    i64 band = (panels + bands - 1) / bands * PANEL;
    /* The next band arrives from memory while this one is multiplied. Each tile of rows fetches its share. */
    i64 pace = 4 * PANEL / ((rows - 1) / TILE_ROWS + 1);
#pragma omp parallel num_threads(threads) if (rows * depth * columns > 1 << 20)
    {
#pragma omp for schedule(static)
        for (i64 row = 0; row < rows; row++) quantize_row(input + row * depth, depth, row_of(scratch, row, depth));
#pragma omp for collapse(2) schedule(static) nowait
        for (i64 left = 0; left < columns; left += band)
            for (i64 first = 0; first < rows; first += ROWS_TOGETHER)
                for (i64 column = left; column < MIN(left + band, columns); column += PANEL)
                    for (i64 row = first; row < MIN(first + ROWS_TOGETHER, rows); row += TILE_ROWS)
                        multiply_tile((uint8_t *)row_of(scratch, row, depth), rows - row, depth,
                                      weights + column * depth, terms + 3 * column, columns - column,
                                      output + row * columns + column, columns,
                                      weights + (column + band) * depth + row / TILE_ROWS * pace * depth / 4, pace);
    }
    return NULL;
}

#else
const int sums_in_int16 = 0, panel_width = 0; /* with no byte products, fp32 is faster */
#endif
