// The passes over the votes that ../rounds.py makes for dynamic routing.
//
// What is given as `vec` has its samples in the lanes. Couplings lie as [group][I][J].

#include "common.h"
#include "softmax.h"
#include "votes.h"

#define LAYER const vec *u; const real *weight; i64 batch, inputs, outputs, part

// Each task sums over `part` inputs for one group, into its own place in `sums`, [part][B][J][E].
#define SHARE \
    i64 groups = CEIL(a->batch, LANES), group = task % groups, first = task / groups * a->part; \
    i64 inputs = MIN(a->part, a->inputs - first), J = a->outputs, row = J * E; \
    const vec *u = a->u + (group * a->inputs + first) * D; \
    const real *weight = a->weight + first * D * row; \
    real *sums = a->sums + task / groups * a->batch * row; \
    vec *total = (vec *)scratch

TASK(add_up, LAYER; real *sums) {
    SHARE;
    for (i64 j = 0; j < J; j++)
        EACH_PIECE(e, size) {
            vec sum[LANES] = {0};
            for (i64 i = 0; i < inputs; i++)
                add_vote(sum, size, u + i * D, weight + i * D * row + j * E + e, row);
            UNROLL for (int k = 0; k < size; k++) total[j * E + e + k] = sum[k];
        }
    from_lanes(total, row, sums, row, group, a->batch);
}

// Score each vote against `probe`, and sum the votes by the softmax of their scores. Given the
// `couplings`, go back through that softmax instead. `kept` may be null.
TASK(weigh, LAYER; real *sums; const real *probe; const vec *couplings; vec *kept; i64 slot) {
    SHARE;
    vec *votes = total + row, *scores = votes + row, *probe = scores + J;
    memset(total, 0, (2 * row + J) * sizeof(vec));
    into_lanes(a->probe, row, probe, row, group, a->batch);

    for (i64 i = 0; i < inputs; i++) {
        i64 at = (group * a->inputs + first + i) * J;
        for (i64 j = 0; j < J; j++) {
            if (a->couplings) prefetch((const real *)a->couplings, (at + J + j) * LANES);
            if (a->kept) prefetch((const real *)a->kept, (at + J + j) * LANES);
            vec score[2] = {0}, share = scores[j];
            EACH_PIECE(e, size) {
                vec vote[LANES] = {0};
                add_vote(vote, size, u + i * D, weight + i * D * row + j * E + e, row);
                UNROLL for (int k = 0; k < size; k++) {
                    i64 n = j * E + e + k;
                    score[k % 2] += vote[k] * probe[n];
                    total[n] += share * votes[n];  // the last input's, while arithmetic hides it
                    votes[n] = vote[k];
                }
            }
            scores[j] = score[0] + score[1];
        }
        if (a->couplings) softmax_backward(scores, a->couplings + at, J);
        else softmax(scores, J, a->slot);
        for (i64 j = 0; a->kept && j < J; j++) a->kept[at + j] = scores[j];
    }
    for (i64 n = 0; n < row; n++) total[n] += scores[n / E] * votes[n];
    from_lanes(total, row, sums, row, group, a->batch);
}

// The gradients of `part` inputs and of their weights. That of a vote is the first of `vectors`,
// [group][1 + terms][J][E], plus each of the others times a coupling or a logit's gradient.
TASK(gather, LAYER; const vec *vectors, *couplings, *grad_logits; i64 rounds, terms;
     real *grad_u, *grad_weight) {
    i64 groups = CEIL(a->batch, LANES), first = task * a->part, J = a->outputs, row = J * E;
    i64 inputs = MIN(a->part, a->inputs - first), each = groups * a->inputs * J;
    const real *weight = a->weight + first * D * row;
    const vec *factors[a->terms + 1];
    for (i64 k = 0; k < a->terms; k++)
        factors[k] = k < a->rounds ? a->couplings + k * each
                                   : a->grad_logits + (k - a->rounds) * each;
    vec *grad_u = (vec *)scratch;
    real *sums = memset(grad_u + inputs * D, 0, J * inputs * D * WIDE * sizeof(real));

    for (i64 group = 0; group < groups; group++) {
        i64 here = group * a->inputs + first;
        i64 next = group + 1 < groups ? here + a->inputs : first + inputs;
        memset(grad_u, 0, inputs * D * sizeof(vec));
        for (i64 j = 0; j < J; j++)
            for (i64 i = 0; i < inputs; i++)
                EACH_PIECE(e, size) {
                    const vec *vector = a->vectors + group * (1 + a->terms) * row + j * E + e;
                    vec grad[LANES] = {0};
                    UNROLL for (int k = 0; k < size; k++) grad[k] = vector[k];
                    for (i64 term = 0; term < a->terms; term++) {
                        prefetch((const real *)factors[term], (next * J + j * inputs + i) * LANES);
                        vec factor = factors[term][(here + i) * J + j];
                        vector += row;
                        UNROLL for (int k = 0; k < size; k++) grad[k] += factor * vector[k];
                    }
                    prefetch((const real *)a->u, (next * D + j * inputs + i) * LANES);
                    add_gradients(grad, size, a->u + (here + i) * D,
                                  weight + i * D * row + j * E + e, row, grad_u + i * D,
                                  sums + (j * inputs + i) * D * WIDE + e, WIDE);
                }
        from_lanes(grad_u, inputs * D, a->grad_u + first * D, a->inputs * D, group, a->batch);
    }
    for (i64 k = 0; k < inputs * D; k++)
        for (i64 j = 0; j < J; j++)
            memcpy(a->grad_weight + (first * D + k) * row + j * E,
                   sums + (j * inputs * D + k) * WIDE, E * sizeof(real));
}
