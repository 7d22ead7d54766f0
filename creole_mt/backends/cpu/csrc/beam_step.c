/* One step of diverse beam search, straight from the logits. search/beam.py has the same in torch. */
#include "simd.h"

#define MAX_GROUP_SIZE (1 << 17) /* a group's candidates are on the stack */

typedef struct {
    float score, logprob; /* with and without the diversity penalty */
    int32_t parent, token;
} Candidate;

static float log_sum_exp(const float *logits, i64 count, float largest) {
    floats total = {0};
    for (i64 at = 0; at < count; at += LANES)
        total += exp_of(load_up_to(logits + at, count - at, -INFINITY) - largest);
    return largest + logf(sum_of(total));
}

/* Whether `token` would complete an n-gram that the prefix already has. With n = 0, none does. */
static int repeats_ngram(const i64 *prefix, i64 length, i64 n, i64 token) {
    for (i64 start = 0; n && start + n <= length; start++)
        if (prefix[start + n - 1] == token &&
            !memcmp(prefix + start, prefix + length - n + 1, (n - 1) * sizeof *prefix))
            return 1;
    return 0;
}

/* Keep `best` sorted, dropping its last. */
INLINE void insert(Candidate *best, i64 last, Candidate candidate) {
    for (; last && best[last - 1].score < candidate.score; last--) best[last] = best[last - 1];
    best[last] = candidate;
}

/* logits: [num_rows, vocab_size], and `rows` has each beam's. prefixes: [sentences, beams, length].
   penalties: [sentences, vocab_size] zeros, if there are several groups. allowed: [vocab_size].
   at_limit, pruned: [sentences]. The other arrays: [sentences, beams]. ops.py says what each one means. */
Status beam_step(i64 threads, const float *logits, i64 num_rows, i64 vocab_size, const i64 *rows, i64 sentences,
                 i64 beams, const float *logprobs, const i64 *prefixes, i64 length, const uint8_t *allowed,
                 const uint8_t *at_limit, i64 eos, i64 may_end, i64 no_repeat_ngram, i64 group_size,
                 double diversity, float *penalties, i64 *parents, i64 *tokens, float *new_logprobs,
                 float *eos_logprobs, uint8_t *finished, uint8_t *pruned) {
    if (group_size > MAX_GROUP_SIZE) return "a group has too many beams";
    if (!all_below(rows, sentences * beams, num_rows)) return "a beam's row is outside the logits";
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (sentences > 1)
    for (i64 sentence = 0; sentence < sentences; sentence++) {
        float *penalty = penalties ? penalties + sentence * vocab_size : 0;
        i64 base = sentence * beams;
        pruned[sentence] = 0;
        for (i64 first = 0; first < beams; first += group_size) {
            Candidate best[group_size + 1]; /* one more than stay, to tell whether any is left out */
            const Candidate *worst = best + group_size;
            /* An impossible beam takes EOS, whose penalty nothing reads. */
            for (i64 at = 0; at <= group_size; at++) best[at] = (Candidate){-INFINITY, -INFINITY, first, eos};

            for (i64 beam = first; beam < first + group_size; beam++) {
                float so_far = logprobs[base + beam];
                eos_logprobs[base + beam] = -INFINITY;
                if (so_far == -INFINITY || so_far < worst->score) continue;
                const float *row = logits + rows[base + beam] * vocab_size;
                float largest = max_in(row, vocab_size), normaliser = log_sum_exp(row, vocab_size, largest);
                if (may_end) eos_logprobs[base + beam] = row[eos] - normaliser + so_far;
                if (at_limit[sentence] || largest - normaliser + so_far <= worst->score) continue;
                for (i64 at = 0; at < vocab_size; at += LANES) {
                    floats totals = load_up_to(row + at, vocab_size - at, -INFINITY) - normaliser + so_far;
                    if (!any_above(totals, worst->score)) continue;
                    for (i64 token = at; token < MIN(at + LANES, vocab_size); token++) {
                        float logprob = row[token] - normaliser + so_far;
                        float score = first ? logprob - penalty[token] : logprob;
                        if (score > worst->score && allowed[token] &&
                            !repeats_ngram(prefixes + (base + beam) * length, length, no_repeat_ngram, token))
                            insert(best, group_size, (Candidate){score, logprob, beam, token});
                    }
                }
            }

            /* A beam finishes if EOS is as good as a continuation that stays, or if there is room for all. */
            int overflows = worst->score > -INFINITY;
            float threshold = overflows || beams == 1 ? best[group_size - 1].score : -INFINITY;
            pruned[sentence] |= overflows;
            for (i64 at = 0, beam = base + first; at < group_size; at++, beam++) {
                finished[beam] = eos_logprobs[beam] >= threshold && eos_logprobs[beam] > -INFINITY;
                parents[beam] = best[at].parent, tokens[beam] = best[at].token;
                new_logprobs[beam] = best[at].logprob;
            }
            if (!penalty) continue;
            /* All are read before any is written, so a token that several beams took counts once. */
            float raised[group_size];
            for (i64 at = 0; at < group_size; at++) raised[at] = penalty[best[at].token] + (float)diversity;
            for (i64 at = 0; at < group_size; at++) penalty[best[at].token] = raised[at];
        }
    }
    return NULL;
}
