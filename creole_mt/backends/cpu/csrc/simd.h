/* SIMD vectors as wide as this build's instruction set, in the notation that GCC and Clang share. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
#if LANES > 4
#include <immintrin.h>
#elif defined(__ARM_FEATURE_DOTPROD)
#include <arm_neon.h>
#define NEON 1
#endif
#if LANES > 4 || defined(NEON)
#define HAS_BYTE_PRODUCTS 1
#endif

#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* Every kernel returns a Status: NULL, or why it refused its arguments before writing anything. ops.py checks
   dtypes, shapes and strides. A kernel checks the indices inside its tensors, which is cheaper here. */
typedef const char *Status;
typedef int64_t i64;
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef uint16_t halves __attribute__((vector_size(2 * LANES)));
typedef float quad __attribute__((vector_size(16)));

INLINE int all_below(const i64 *indices, i64 count, i64 limit) {
    int outside = 0;
    for (i64 at = 0; at < count; at++) outside |= (uint64_t)indices[at] >= (uint64_t)limit; /* or negative */
    return !outside;
}

/* A scale of 0 asks for the usual 1 / sqrt(head_size). */
INLINE float attention_scale(double scale, i64 head_size) { return scale ? (float)scale : 1 / sqrtf(head_size); }

INLINE floats splat(float value) { return value - (floats){0}; }

INLINE floats load(const float *from) {
    floats values;
    memcpy(&values, from, sizeof values);
    return values;
}

INLINE void store(float *to, floats values) { memcpy(to, &values, sizeof values); }

/* The first `count` values, or a whole vector if there are that many; `filler` stands for the rest. */
INLINE floats load_up_to(const float *from, i64 count, float filler) {
    if (count >= LANES) return load(from);
#if LANES == 16
    return _mm512_mask_loadu_ps(splat(filler), (1 << count) - 1, from);
#else
    float padded[LANES];
    for (int lane = 0; lane < LANES; lane++) padded[lane] = lane < count ? from[lane] : filler;
    return load(padded);
#endif
}

INLINE void store_up_to(float *to, i64 count, floats values) {
    if (count >= LANES) return store(to, values);
#if LANES == 16
    if (count > 0) _mm512_mask_storeu_ps(to, (1 << count) - 1, values);
#else
    for (int lane = 0; lane < LANES - 1; lane++)
        if (lane < count) to[lane] = values[lane];
#endif
}

INLINE floats maximum(floats a, floats b) {
#if LANES == 16
    return _mm512_max_ps(a, b);
#elif LANES == 8
    return _mm256_max_ps(a, b);
#elif defined(NEON)
    return vmaxq_f32(a, b);
#else
    ints first = a > b;
    return (floats)(((ints)a & first) | ((ints)b & ~first));
#endif
}

INLINE int any_above(floats values, float threshold) {
#if LANES == 16
    return _mm512_cmp_ps_mask(values, splat(threshold), _CMP_GT_OQ);
#elif LANES == 8
    return _mm256_movemask_ps((floats)(values > threshold));
#elif defined(NEON)
    return vmaxvq_u32((uint32x4_t)(values > threshold)) != 0;
#else
    ints above = values > threshold;
    return above[0] | above[1] | above[2] | above[3];
#endif
}

INLINE float sum_of(floats values) {
#if LANES == 16
    return _mm512_reduce_add_ps(values);
#else
#if LANES == 8
    quad four = _mm256_castps256_ps128(values) + _mm256_extractf128_ps(values, 1);
#else
    quad four = values;
#endif
    four += (quad){four[2], four[3], four[0], four[1]};
    return four[0] + four[1];
#endif
}

INLINE quad sums_of(const floats four[4]) {
#if LANES == 8
    floats halves = _mm256_hadd_ps(_mm256_hadd_ps(four[0], four[1]), _mm256_hadd_ps(four[2], four[3]));
    return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
#else
    return (quad){sum_of(four[0]), sum_of(four[1]), sum_of(four[2]), sum_of(four[3])};
#endif
}

INLINE float max_of(floats values) {
#if LANES == 16
    return _mm512_reduce_max_ps(values);
#else
    float largest = values[0];
    for (int lane = 1; lane < LANES; lane++) largest = values[lane] > largest ? values[lane] : largest;
    return largest;
#endif
}

INLINE float max_in(const float *values, i64 count) {
    floats largest = splat(-INFINITY);
    for (i64 at = 0; at < count; at += LANES)
        largest = maximum(largest, load_up_to(values + at, count - at, -INFINITY));
    return max_of(largest);
}

/* e^x for x <= 0, as 2^n e^r with |r| <= ln(2) / 2. It stops at e^-60, short of the slow subnormals. */
INLINE floats exp_of(floats x) {
    x = maximum(splat(-60), x);
    ints n = __builtin_convertvector(x * 1.44269504f - 0.5f, ints);
    floats r = x - __builtin_convertvector(n, floats) * 0.693147181f;
    floats series = r * (1 / 720.f) + 1 / 120.f;
    series = ((((series * r + 1 / 24.f) * r + 1 / 6.f) * r + 0.5f) * r + 1) * r + 1;
    return series * (floats)((n + 127) << 23);
}

INLINE floats sigmoid(floats x) {
    ints negative = x < 0;
    floats small = exp_of(-maximum(x, -x));
    return (floats)(((ints)small & negative) | ((ints)splat(1) & ~negative)) / (1 + small);
}

/* GELU's tanh approximation is x times this. */
#define GELU_LINEAR 1.595769122f
#define GELU_CUBIC (0.044715f * GELU_LINEAR)
INLINE floats gelu_tanh_gate(floats x) { return sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x)); }

INLINE words widen(halves values) {
#if LANES == 16
    return (words)_mm512_cvtepu16_epi32((__m256i)values); /* GCC would do it a half at a time */
#else
    return __builtin_convertvector(values, words);
#endif
}

/* A whole vector from an array of fp32 or bf16. */
INLINE floats load_either(const void *from, i64 is_bf16, i64 at) {
    if (!is_bf16) return load((const float *)from + at);
    halves upper;
    memcpy(&upper, (const uint16_t *)from + at, sizeof upper);
    return (floats)(widen(upper) << 16);
}

/* bf16 is rounded to the nearest, and a tie to the even one. */
INLINE void store_either(void *to, i64 is_bf16, i64 at, floats values) {
    if (!is_bf16) return store((float *)to + at, values);
    words bits = (words)values;
    halves upper = __builtin_convertvector((bits + 0x7fff + (bits >> 16 & 1)) >> 16, halves);
    memcpy((uint16_t *)to + at, &upper, sizeof upper);
}

/* The same two for the first `count` values. Zeros stand for the rest. */
INLINE floats load_either_up_to(const void *from, i64 is_bf16, i64 at, i64 count) {
    if (count >= LANES) return load_either(from, is_bf16, at);
    if (count <= 0) return splat(0);
    if (!is_bf16) return load_up_to((const float *)from + at, count, 0);
    uint16_t padded[LANES] = {0};
    memcpy(padded, (const uint16_t *)from + at, count * sizeof *padded);
    return load_either(padded, 1, 0);
}

INLINE void store_either_up_to(void *to, i64 is_bf16, i64 at, i64 count, floats values) {
    if (count >= LANES) return store_either(to, is_bf16, at, values);
    float whole[LANES];
    i64 size = is_bf16 ? 2 : 4;
    store_either(whole, is_bf16, 0, values);
    memcpy((char *)to + at * size, whole, count * size);
}

/* Interleaving the two halves of the rows, log2(LANES) times, transposes them. */
INLINE void transpose_square(floats rows[LANES]) {
#pragma GCC unroll 4
    for (int round = 1; round < LANES; round *= 2) {
        floats mixed[LANES];
#pragma GCC unroll 8
        for (int row = 0; row < LANES / 2; row++) {
            floats a = rows[row], b = rows[row + LANES / 2];
#if LANES == 16
            ints low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
            mixed[2 * row] = _mm512_permutex2var_ps(a, (__m512i)low, b);
            mixed[2 * row + 1] = _mm512_permutex2var_ps(a, (__m512i)(low + 8), b);
#elif LANES == 8
            floats low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
            mixed[2 * row] = _mm256_permute2f128_ps(low, high, 0x20);
            mixed[2 * row + 1] = _mm256_permute2f128_ps(low, high, 0x31);
#else
            mixed[2 * row] = (floats){a[0], b[0], a[1], b[1]};
            mixed[2 * row + 1] = (floats){a[2], b[2], a[3], b[3]};
#endif
        }
#pragma GCC unroll 16
        for (int row = 0; row < LANES; row++) rows[row] = mixed[row];
    }
}
