/* One step of diverse beam search, straight from the logits. search/choice.py has the same in torch. */
#include "vectors.h"

typedef struct {
    float rank, logprob; /* with and without the diversity penalty */
    int32_t parent, token;
} Candidate;

static float log_sum_exp(const float *logits, i64 count, float largest) {
    floats total = {0};
    for (i64 at = 0; at < count; at += LANES)
        total += exp_of(load_up_to(logits + at, count - at, -INFINITY) - largest);
    return largest + logf(sum_of(total));
}

static int repeats(const i64 *prefix, i64 length, i64 size, i64 token) {
    for (i64 start = 0; size && start + size <= length; start++)
        if (prefix[start + size - 1] == token &&
            !memcmp(prefix + start, prefix + length - size + 1, (size - 1) * sizeof *prefix))
            return 1;
    return 0;
}

/* Keep `best` sorted, dropping its last. */
INLINE void insert(Candidate *best, i64 last, Candidate candidate) {
    for (; last && best[last - 1].rank < candidate.rank; last--) best[last] = best[last - 1];
    best[last] = candidate;
}

/* logits: [any, tokens], and `rows` has each beam's.
   prefixes: [sentences, beams, length]. penalties: [sentences, tokens] zeros, if there are several groups.
   allowed: [tokens]. at_limit, pruned: [sentences]. The other arrays: [sentences, beams]. */
void choose(i64 threads, const float *logits, const i64 *rows, i64 sentences, i64 beams,
            i64 tokens, const float *logprobs, const i64 *prefixes, i64 length, const uint8_t *allowed,
            const uint8_t *at_limit, i64 end, i64 may_end, i64 no_repeat, i64 width, double diversity,
            float *penalties, i64 *parents, i64 *taken, float *new_logprobs, float *ending, uint8_t *ends,
            uint8_t *pruned) {
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (sentences > 1)
    for (i64 sentence = 0; sentence < sentences; sentence++) {
        float *penalty = penalties ? penalties + sentence * tokens : 0;
        i64 base = sentence * beams;
        pruned[sentence] = 0;
        for (i64 first = 0; first < beams; first += width) {
            Candidate best[width + 1]; /* one more than stay, to tell whether any is left out */
            /* An impossible beam takes the end mark, whose penalty nothing reads. */
            for (i64 at = 0; at <= width; at++) best[at] = (Candidate){-INFINITY, -INFINITY, first, end};

            for (i64 beam = first; beam < first + width; beam++) {
                float so_far = logprobs[base + beam];
                ending[base + beam] = -INFINITY;
                if (so_far == -INFINITY || so_far < best[width].rank) continue;
                const float *row = logits + rows[base + beam] * tokens;
                float largest = largest_in(row, tokens), normaliser = log_sum_exp(row, tokens, largest);
                if (may_end) ending[base + beam] = row[end] - normaliser + so_far;
                if (at_limit[sentence] || largest - normaliser + so_far <= best[width].rank) continue;
                for (i64 at = 0; at < tokens; at += LANES) {
                    floats totals = load_up_to(row + at, tokens - at, -INFINITY) - normaliser + so_far;
                    if (!any_above(totals, best[width].rank)) continue;
                    for (i64 token = at; token < MIN(at + LANES, tokens); token++) {
                        float logprob = row[token] - normaliser + so_far;
                        float rank = first ? logprob - penalty[token] : logprob;
                        if (rank > best[width].rank && allowed[token] &&
                            !repeats(prefixes + (base + beam) * length, length, no_repeat, token))
                            insert(best, width, (Candidate){rank, logprob, beam, token});
                    }
                }
            }

            int overflows = best[width].rank > -INFINITY;
            float bar = overflows || beams == 1 ? best[width - 1].rank : -INFINITY;
            pruned[sentence] |= overflows;
            for (i64 at = 0, place = base + first; at < width; at++, place++) {
                ends[place] = ending[place] >= bar && ending[place] > -INFINITY;
                parents[place] = best[at].parent, taken[place] = best[at].token;
                new_logprobs[place] = best[at].logprob;
            }
            if (!penalty) continue;
            /* All are read before any is written, so a token that several beams took counts once. */
            float raised[width];
            for (i64 at = 0; at < width; at++) raised[at] = penalty[best[at].token] + (float)diversity;
            for (i64 at = 0; at < width; at++) penalty[best[at].token] = raised[at];
        }
    }
}
