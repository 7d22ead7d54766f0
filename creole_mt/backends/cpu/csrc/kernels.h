/* The kernels that another kernel calls. Each one's file describes it. */
#pragma once

#include "simd.h"

typedef struct {
    float *at;
    i64 stride; /* from one row to the next */
} Matrix;

INLINE Matrix from(Matrix matrix, i64 row, i64 column) {
    return (Matrix){matrix.at + row * matrix.stride + column, matrix.stride};
}

/* These are varlen_attention.c's. Hidden, their plain names cannot be taken for another library's. */
#pragma GCC visibility push(hidden)
int fits_on_stack(i64 head_size, i64 kv_len);
int rises_to(const i64 *cu_seqlens, i64 sentences, i64 total);
void transpose(Matrix in, i64 rows, i64 columns, Matrix out, i64 padded);
void attend_sentence(Matrix queries, Matrix keys, int keys_transposed, Matrix values, Matrix dropout,
                     const float *bias, Matrix output, Matrix *grads, float *grad_bias, i64 q_len, i64 kv_len,
                     i64 head_size, float scale, int causal);
#pragma GCC visibility pop

Status int8_linear(i64 threads, const float *input, i64 rows, i64 depth, const int8_t *weights, const float *terms,
                   i64 columns, uint8_t *scratch, float *output);

extern const int matmul_scratch;
Status matmul(i64 threads, i64 in_bf16, i64 rows, i64 depth, i64 columns, const void *left, i64 left_is_bf16,
              i64 left_row_stride, i64 left_column_stride, const void *right, i64 right_is_bf16, i64 right_row_stride,
              i64 right_column_stride, double alpha, const float *bias, double beta, const void *addend, i64 relu,
              const void *gate, float *left_sums, i64 symmetric, void *output, i64 out_is_bf16, float *partial,
              float *scratch);

Status paged_attention(i64 threads, i64 rows, i64 heads, i64 head_size, const float *queries, i64 q_stride,
                       const float *keys, i64 k_stride, const float *values, i64 v_stride, float *cache,
                       i64 num_slots, const i64 *slot_table, i64 kv_len, const float *bias, double given_scale,
                       float *output);

Status varlen_attention(i64 threads, const i64 *cu_seqlens_q, const i64 *cu_seqlens_kv, i64 sentences, i64 causal,
                        i64 total_q, i64 total_kv, i64 heads, i64 head_size, float *queries, i64 q_stride,
                        float *keys, i64 k_stride, i64 k_head_stride, i64 k_feature_stride, float *values,
                        i64 v_stride, float *dropout, i64 dropout_len, const float *bias, i64 reach,
                        double given_scale, float *output, float *grad_queries, i64 grad_q_stride,
                        float *grad_keys, i64 grad_k_stride, float *grad_values, i64 grad_v_stride, float *grad_bias);
