/* Matrix products in fp32 or bf16, with the conversions before them and the pointwise work after them fused in.

   A word is one fp32, or two bf16 that are neighbours along the depth. Both precisions share one layout of words. */
#include "kernels.h"

#if LANES > 4

#define TILE_ROWS 6
#define TILE_VECTORS (LANES / 4)
#define PANEL (TILE_VECTORS * LANES)
#define BLOCK_ROWS (3 * LANES) /* whole tiles and whole vectors */
#define BLOCK_WORDS (32 * LANES)
#define BAND_WORDS (512 * LANES * LANES) /* of the right operand: half the L2 cache of a CPU with these vectors */
const int matmul_scratch = BAND_WORDS + BLOCK_ROWS * BLOCK_WORDS;

/* `outer` is the left operand's row, or the right one's column. One of the two strides is 1. */
typedef struct {
    const void *at;
    i64 is_bf16, outer_stride, depth_stride;
} Operand;

typedef struct {
    Operand left, right;
    i64 in_bf16, depth, columns, out_is_bf16, relu, symmetric;
    float alpha, beta, *partial, *left_sums;
    const float *bias;
    const void *addend, *gate;
    void *output;
} Product;

INLINE floats multiply_add(floats sums, floats left, floats right, int in_bf16) {
#if LANES == 16
    /* As assembly, so that this build also runs on a CPU without bf16, which never comes here. */
    if (in_bf16) __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    else
#endif
        sums += left * right;
    return sums;
}

/* Up to LANES values from `at`, as bf16. Zeros stand for the rest. */
INLINE halves load_bf16(Operand from, i64 at, i64 count) {
    halves values = {0};
#if LANES == 16
    const uint16_t *narrow = (const uint16_t *)from.at + at;
    if (count <= 0) return values;
    if (!from.is_bf16) __asm__("vcvtneps2bf16 %1, %0" : "=v"(values) : "v"(load_up_to((const float *)from.at + at, count, 0)));
    else if (count >= LANES) memcpy(&values, narrow, sizeof values);
    else values = (halves)_mm256_maskz_loadu_epi16((1 << count) - 1, narrow);
#endif
    return values;
}

/* The words of one row, from this depth on. */
INLINE floats words_along_depth(Operand from, i64 outer, i64 depth, i64 count, int in_bf16) {
    i64 at = outer * from.outer_stride + depth;
    if (!in_bf16) return load_either_up_to(from.at, from.is_bf16, at, count);
#if LANES == 16
    __m512i low = _mm512_castsi256_si512((__m256i)load_bf16(from, at, count));
    return (floats)_mm512_inserti64x4(low, (__m256i)load_bf16(from, at + LANES, count - LANES), 1);
#else
    return splat(0);
#endif
}

/* The word at this depth of each of `count` rows. */
INLINE floats words_across(Operand from, i64 outer, i64 count, i64 depth, i64 depth_left, int in_bf16) {
    i64 at = depth * from.depth_stride + outer;
    if (!in_bf16) return load_either_up_to(from.at, from.is_bf16, at, count);
    words low = widen(load_bf16(from, at, count));
    return (floats)(low | widen(load_bf16(from, at + from.depth_stride, depth_left > 1 ? count : 0)) << 16);
}

/* Lay `count` rows out as panels [words, width], padded with zeros. `sums` [count], if any, gain each row's sum. */
static void pack_panels(Operand from, i64 outer, i64 count, i64 depth, i64 length, i64 width, float *to, float *sums,
                        int in_bf16) {
    i64 size = 1 + in_bf16, num_words = (length + in_bf16) / size, padded = (count + width - 1) / width * width;
    i64 bytes = from.is_bf16 ? 2 : 4;
    if (from.depth_stride != 1)
        for (i64 word = 0, at = 0; word < num_words; word++, at += size) {
            /* The CPU does not foresee strides this long. */
            const char *ahead = (const char *)from.at + ((depth + at + 16) * from.depth_stride + outer) * bytes;
            for (i64 byte = 0; byte < count * bytes + 63; byte += 64)
                for (int half = 0; half < size; half++) __builtin_prefetch(ahead + half * from.depth_stride * bytes + byte);
            for (i64 panel = 0; panel < padded; panel += width)
                for (i64 row = panel; row < panel + width; row += LANES)
                    store(to + panel * num_words + word * width + row - panel,
                          words_across(from, outer + row, count - row, depth + at, length - at, in_bf16));
        }
    else
        for (i64 row = 0; row < padded; row += LANES)
            for (i64 word = 0, at = 0; word < num_words; word += LANES, at += LANES * size) {
                floats square[LANES];
#pragma GCC unroll 1
                for (int lane = 0; lane < LANES; lane++)
                    square[lane] = words_along_depth(from, outer + row + lane, depth + at,
                                                     row + lane < count ? length - at : 0, in_bf16);
                transpose_square(square);
                float *corner = to + (row - row % width) * num_words + word * width + row % width;
                for (int lane = 0; lane < MIN(LANES, num_words - word); lane++) store(corner + lane * width, square[lane]);
            }
    for (i64 row = 0; sums && row < count; row += LANES) {
        floats total = load_up_to(sums + row, count - row, 0);
        const float *column = to + (row - row % width) * num_words + row % width;
        for (i64 word = 0; word < num_words; word++) {
            words some = (words)load(column + word * width);
            total += in_bf16 ? (floats)(some << 16) + (floats)(some & 0xffff0000) : (floats)some;
        }
        store_up_to(sums + row, count - row, total);
    }
}

INLINE void store_output(const Product *product, i64 at, floats values) {
#if LANES == 16
    if (product->in_bf16 && product->out_is_bf16) {
        __m256i rounded;
        __asm__("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(values));
        return _mm256_storeu_si256((__m256i *)((uint16_t *)product->output + at), rounded);
    }
#endif
    store_either(product->output, product->out_is_bf16, at, values);
}

/* Keep some sums for the next block of the depth or, after the last, make the output of them. */
INLINE void finish(const Product *product, floats sums[], int vectors, i64 at, i64 column, i64 count, int is_first,
                   int is_last) {
#define EACH _Pragma("GCC unroll 4") for (int part = 0, lane = 0; part < vectors; part++, lane += LANES)
    i64 is_bf16 = product->out_is_bf16;
    if (!is_first) EACH sums[part] += load_up_to(product->partial + at + lane, count, 0);
    if (!is_last) {
        EACH store_up_to(product->partial + at + lane, count, sums[part]);
        return;
    }
    EACH sums[part] *= product->alpha;
    if (product->bias) EACH sums[part] += load_up_to(product->bias + column + lane, count, 0);
    if (product->addend)
        EACH sums[part] += product->beta * load_either_up_to(product->addend, is_bf16, at + lane, count);
    if (product->relu) EACH sums[part] = maximum(splat(0), sums[part]);
    if (product->gate)
        EACH sums[part] = (floats)((ints)sums[part] & (load_either_up_to(product->gate, is_bf16, at + lane, count) > 0));
    if (count < LANES) store_either_up_to(product->output, is_bf16, at, count, sums[0]);
    else EACH store_output(product, at + lane, sums[part]);
#undef EACH
}

/* A block of the left operand, as words. */
typedef struct {
    const float *at;
    i64 row_stride, word_stride, num_words;
    int is_first, is_last; /* along the depth */
} Block;

/* One tile over a block of the depth. Rows past the last repeat it, and are not stored. */
INLINE void multiply_tile(const Product *product, Block left, const float *panel, i64 first_row, i64 rows, i64 column,
                          i64 columns, int in_bf16) {
    floats sums[TILE_ROWS][TILE_VECTORS] = {{{0}}}, tile[TILE_ROWS][TILE_VECTORS];
    i64 corner = first_row * product->columns + column, size = product->out_is_bf16 ? 2 : 4;
    const char *read = product->gate ? product->gate : product->addend;
    for (int row = 0; row < TILE_ROWS && left.is_last; row++)
        for (i64 at = 0, start = (corner + row * product->columns) * size; at < PANEL * size; at += 64) {
            __builtin_prefetch((char *)product->output + start + at, 1);
            if (read) __builtin_prefetch(read + start + at);
        }
    for (i64 word = 0; word < left.num_words; word++, left.at += left.word_stride, panel += PANEL) {
#pragma GCC unroll 6
        for (int row = 0; row < TILE_ROWS; row++) {
            int32_t one;
            memcpy(&one, left.at + MIN(row, rows - 1) * left.row_stride, sizeof one);
#pragma GCC unroll 4
            for (int part = 0; part < TILE_VECTORS; part++)
                sums[row][part] =
                    multiply_add(sums[row][part], (floats)(one + (ints){0}), load(panel + part * LANES), in_bf16);
        }
    }
#pragma GCC unroll 6
    for (int row = 0; row < TILE_ROWS; row++)
#pragma GCC unroll 4
        for (int part = 0; part < TILE_VECTORS; part++) tile[row][part] = sums[row][part];
    Product own = *product; /* so that the compiler need not read it again after each store */
#pragma GCC unroll 1
    for (i64 row = 0, at = corner; row < MIN(rows, TILE_ROWS); row++, at += own.columns)
        if (columns >= PANEL) {
            floats some[TILE_VECTORS];
            for (int part = 0; part < TILE_VECTORS; part++) some[part] = tile[row][part];
            finish(&own, some, TILE_VECTORS, at, column, LANES, left.is_first, left.is_last);
        } else
            for (i64 lane = 0; lane < columns; lane += LANES)
                finish(&own, tile[row] + lane / LANES, 1, at + lane, column + lane, columns - lane, left.is_first,
                       left.is_last);
}

INLINE i64 even_part(i64 total, i64 most, i64 multiple) {
    i64 parts = (total + most - 1) / most;
    return (total + parts * multiple - 1) / (parts * multiple) * multiple;
}

/* A band of the right operand is packed, and stays in the cache while all rows pass it. */
INLINE void multiply_part(const Product *product, i64 top, i64 bottom, i64 first_column, i64 last_column,
                          float *band, int in_bf16) {
    Operand left = product->left;
    float *packed = band + BAND_WORDS;
    i64 size = 1 + in_bf16, step = even_part(product->depth, BLOCK_WORDS * size, size);
    i64 band_width = even_part(last_column - first_column, BAND_WORDS / (step / size) / PANEL * PANEL, PANEL);
    int as_it_is = left.depth_stride == 1 && left.is_bf16 == in_bf16 && !product->left_sums &&
                   (left.outer_stride | product->depth) % size == 0;
    for (i64 start = first_column; start < last_column; start += band_width)
        for (i64 depth = 0; depth < product->depth; depth += step) {
            i64 end = MIN(start + band_width, last_column), length = MIN(step, product->depth - depth);
            i64 num_words = (length + in_bf16) / size;
            pack_panels(product->right, start, end - start, depth, length, PANEL, band, NULL, in_bf16);
            for (i64 first = top; first < bottom; first += BLOCK_ROWS) {
                i64 rows = MIN(BLOCK_ROWS, bottom - first);
                Block block = {packed, 1, 1, num_words, !depth, depth + length == product->depth};
                if (as_it_is) {
                    block.row_stride = left.outer_stride / size;
                    block.at = (const float *)left.at + first * block.row_stride + depth / size;
                } else if (left.depth_stride == 1 && !product->left_sums) {
                    block.row_stride = (num_words + LANES - 1) / LANES * LANES;
                    for (i64 row = 0; row < rows; row++)
                        for (i64 at = 0; at < length; at += LANES * size)
                            store(packed + row * block.row_stride + at / size,
                                  words_along_depth(left, first + row, depth + at, length - at, in_bf16));
                } else {
                    float *sums = product->left_sums && !start ? product->left_sums + first : NULL;
                    pack_panels(left, first, rows, depth, length, BLOCK_ROWS, packed, sums, in_bf16);
                    block.word_stride = BLOCK_ROWS;
                }
                for (i64 row = 0; row < rows; row += TILE_ROWS, block.at += TILE_ROWS * block.row_stride)
                    for (i64 column = start; column < end; column += PANEL)
                        if (!product->symmetric || column + PANEL > first + row)
                            multiply_tile(product, block, band + (column - start) * num_words, first + row,
                                          rows - row, column, end - column, in_bf16);
            }
        }
}

/* Fill the whole panels below the diagonal from those above it. */
static void mirror(void *matrix, i64 is_bf16, i64 side) {
    for (i64 row = PANEL; row < side; row += LANES)
        for (i64 column = 0; column < row - row % PANEL; column += LANES) {
            floats square[LANES];
            for (int lane = 0; lane < LANES; lane++)
                square[lane] = load_either_up_to(matrix, is_bf16, (column + lane) * side + row, side - row);
            transpose_square(square);
            for (int lane = 0; lane < MIN(LANES, side - row); lane++)
                store_either(matrix, is_bf16, (row + lane) * side + column, square[lane]);
        }
}

/* output = alpha * left [rows, depth] times right [depth, columns] + bias [columns] + beta * addend. Then comes
   ReLU, if asked, and then zeros where `gate` is not above 0. `addend` and `gate` are like `output`, which is
   contiguous. left_sums: [rows], zeroed, for the sum of each row of `left`. Any of those four may be null.
   If the output is known to be `symmetric`, little more than half of it is worked out.
   partial: [rows, columns], which may be `output`. scratch: [threads, matmul_scratch], aligned to a vector.
   Each output is summed in one order, whatever the threads and the other rows. */
Status matmul(i64 threads, i64 in_bf16, i64 rows, i64 depth, i64 columns, const void *left, i64 left_is_bf16,
              i64 left_row_stride, i64 left_column_stride, const void *right, i64 right_is_bf16, i64 right_row_stride,
              i64 right_column_stride, double alpha, const float *bias, double beta, const void *addend, i64 relu,
              const void *gate, float *left_sums, i64 symmetric, void *output, i64 out_is_bf16, float *partial,
              float *scratch) {
    if (in_bf16 && LANES != 16) return "this build has no bf16 products";
    if (rows < 1 || depth < 1 || columns < 1) return "a matrix is empty";
    Product product = {{left, left_is_bf16, left_row_stride, left_column_stride},
                       {right, right_is_bf16, right_column_stride, right_row_stride},
                       in_bf16, depth, columns, out_is_bf16, relu, symmetric, alpha, beta, partial, left_sums,
                       bias, addend, gate, output};
    if (rows * depth * columns < 1 << 22) threads = 1;
    int by_rows = rows >= columns;
    i64 total = by_rows ? rows : columns, multiple = by_rows ? TILE_ROWS : PANEL;
    i64 share = (total + threads * multiple - 1) / (threads * multiple) * multiple;
#pragma omp parallel for schedule(static) num_threads(threads)
    for (i64 thread = 0; thread < threads; thread++) {
        i64 first = thread * share, last = MIN(first + share, total);
        i64 top = by_rows ? first : 0, bottom = by_rows ? last : rows;
        i64 start = by_rows ? 0 : first, end = by_rows ? columns : last;
        if (first >= last) continue;
        if (LANES == 16 && in_bf16) multiply_part(&product, top, bottom, start, end, scratch + thread * matmul_scratch, 1);
        else multiply_part(&product, top, bottom, start, end, scratch + thread * matmul_scratch, 0);
    }
    if (symmetric) mirror(output, out_is_bf16, rows);
    return NULL;
}

#else
const int matmul_scratch = 0; /* torch's library is the better choice there */
#endif
