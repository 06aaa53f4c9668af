// The passes over the votes that ../rounds.py makes for dynamic routing.
//
// Couplings, and the gradients of their logits, lie as [group][I][J][LANES].

#include "common.h"
#include "votes.h"

// Each task sums over `part` inputs for one group, into its own place in `sums`, [part][B][J][E].
#define SHARE \
    long groups = CEIL(a->batch, LANES), group = task % groups, first = task / groups * a->part; \
    long inputs = MIN(a->part, a->inputs - first), J = a->outputs, row = J * E; \
    real *sums = a->sums + task / groups * a->batch * row; \
    const real *weight = a->weight + first * D * row; \
    vec *u = (vec *)scratch, *total = u + inputs * D; \
    to_lanes(u, a->u + first * D, a->inputs * D, inputs * D, group, a->batch)

TASK(add_up, const real *u, *weight; long batch, inputs, outputs, part; real *sums) {
    SHARE;
    for (long j = 0; j < J; j++)
        EACH_PIECE(e, size) {
            vec sum[LANES] = {0};
            for (long i = 0; i < inputs; i++)
                add_vote(sum, size, u + i * D, weight + i * D * row + j * E + e, row);
            UNROLL for (int k = 0; k < size; k++) total[j * E + e + k] = sum[k];
        }
    from_lanes(total, sums, row, row, group, a->batch);
}

// `slot` is one more logit, which is 0.
INLINE void softmax(vec *x, long count, long slot) {
    vec most = slot ? (vec){0} : x[0];
    for (long j = 0; j < count; j++) most = choose(x[j] > most, x[j], most);
    vec sum = slot ? exponential(-most) : (vec){0};
    for (long j = 0; j < count; j++) sum += x[j] = exponential(x[j] - most);
    sum = 1 / sum;
    for (long j = 0; j < count; j++) x[j] *= sum;
}

INLINE void softmax_backward(vec *grad, const vec *coupling, long count) {
    vec mean = {0};
    for (long j = 0; j < count; j++) mean += coupling[j] * grad[j];
    for (long j = 0; j < count; j++) grad[j] = coupling[j] * (grad[j] - mean);
}

// Score each vote against `probe` [B][J][E], and sum the votes by the softmax of their scores.
// Given the `couplings`, go back through that softmax instead. `kept` may be null.
TASK(weigh, const real *u, *weight; long batch, inputs, outputs, part; real *sums;
     const real *probe; const vec *couplings; vec *kept; long slot) {
    SHARE;
    vec *probe = total + row, *votes = probe + row, *scores = votes + row;
    to_lanes(probe, a->probe, row, row, group, a->batch);
    memset(total, 0, row * sizeof(vec));

    for (long i = 0; i < inputs; i++) {
        long at = (group * a->inputs + first + i) * J;
        for (long j = 0; j < J; j++) {
            if (a->couplings) prefetch((const real *)a->couplings, (at + J + j) * LANES);
            if (a->kept) prefetch((const real *)a->kept, (at + J + j) * LANES);
            vec score[2] = {0};
            EACH_PIECE(e, size) {
                vec vote[LANES] = {0};
                add_vote(vote, size, u + i * D, weight + i * D * row + j * E + e, row);
                UNROLL for (int k = 0; k < size; k++) {
                    score[k % 2] += vote[k] * probe[j * E + e + k];
                    votes[j * E + e + k] = vote[k];
                }
            }
            scores[j] = score[0] + score[1];
        }
        if (a->couplings) softmax_backward(scores, a->couplings + at, J);
        else softmax(scores, J, a->slot);
        for (long j = 0; j < J; j++) {
            vec share = scores[j];
            if (a->kept) a->kept[at + j] = share;
            UNROLL for (int e = 0; e < E; e++) total[j * E + e] += share * votes[j * E + e];
        }
    }
    from_lanes(total, sums, row, row, group, a->batch);
}

// The gradients of `part` inputs and of their weights. That of a vote is the first of `vectors`,
// [1 + terms][group][J][E][LANES], plus each of the others times a coupling or a logit's gradient.
TASK(gather, const real *u, *weight; long batch, inputs, outputs, part; const vec *vectors;
     const vec *couplings, *grad_logits; long rounds, terms; real *grad_u, *grad_weight) {
    long groups = CEIL(a->batch, LANES), first = task * a->part, J = a->outputs, row = J * E;
    long inputs = MIN(a->part, a->inputs - first), each = groups * a->inputs * J;
    const real *weight = a->weight + first * D * row;
    vec *u = (vec *)scratch, *grad_u = u + inputs * D;
    real *sums = memset(grad_u + inputs * D, 0, J * inputs * D * WIDE * sizeof(real));

    for (long group = 0; group < groups; group++) {
        to_lanes(u, a->u + first * D, a->inputs * D, inputs * D, group, a->batch);
        memset(grad_u, 0, inputs * D * sizeof(vec));
        for (long j = 0; j < J; j++)
            for (long i = 0; i < inputs; i++)
                EACH_PIECE(e, size) {
                    const vec *vector = a->vectors + group * row + j * E + e;
                    long at = (group * a->inputs + first + i) * J + j;
                    long soon = (group + 1 < groups ? (group + 1) * a->inputs : a->part) * J + first * J + j * inputs + i;
                    vec grad[LANES] = {0};
                    UNROLL for (int k = 0; k < size; k++) grad[k] = vector[k];
                    for (long term = 0; term < a->terms; term++) {
                        const vec *factors = term < a->rounds ? a->couplings + term * each
                                                              : a->grad_logits + (term - a->rounds) * each;
                        prefetch((const real *)factors, soon * LANES);
                        vector += groups * row;
                        UNROLL for (int k = 0; k < size; k++) grad[k] += factors[at] * vector[k];
                    }
                    add_gradients(grad, size, u + i * D, weight + i * D * row + j * E + e, row,
                                  grad_u + i * D, sums + (j * inputs + i) * D * WIDE + e, WIDE);
                }
        from_lanes(grad_u, a->grad_u + first * D, a->inputs * D, inputs * D, group, a->batch);
    }
    for (long k = 0; k < inputs * D; k++)
        for (long j = 0; j < J; j++)
            memcpy(a->grad_weight + (first * D + k) * row + j * E, sums + (j * inputs * D + k) * WIDE,
                   E * sizeof(real));
}
