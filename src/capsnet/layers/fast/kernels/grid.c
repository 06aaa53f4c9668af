// The passes over the votes that ../rounds.py makes for dynamic routing in convolutional capsules.
//
// Each lane of a vector is one position, and LANES of them make a group. Its members are the
// positions that own a softmax: children, whose votes all their parents compete for, or if SUMMED
// the parents. So a group has one source and a target for each tap, or the other way round. Votes
// and couplings exist for one group at a time, and each pass computes them again. grid.py says who
// is in which group, and why no two tasks collide.

#include "common.h"
#include "softmax.h"

#define ROW (J * E)
#define WIDE (CEIL(ROW, LANES) * LANES)
#define PIECE 8  // sums that are worked on together, in registers
#define FOR(k, count) for (i64 k = 0; k < (count); k++)
#define EACH(k, count) UNROLL for (int k = 0; k < (count); k++)
#define EACH_PIECE(at, size, count) \
    UNROLL for (int at = 0, size = MIN(PIECE, count); at < count; \
                at += PIECE, size = MIN(PIECE, count - at))

typedef struct {
    const real *u;       // [B·children][types][D]
    const real *weight;  // [types][J][TAPS][D][E]
    const i64 *table;    // [owners][TAPS]: who is at a tap's other end, or `others` if nobody is
    const i64 *members;  // [bands][groups][LANES], among B·owners, or −1
    i64 types, owners, others, groups, slot, parity;
} Layer;

typedef struct {
    i64 own[LANES], other[TAPS][LANES];  // positions in the batch, or −1
    i64 tap[TAPS], taps;                 // those that any member has
    vec present[TAPS], share;            // 1 or 0, and what each target has of a child at first
} Group;

#define SOURCES (SUMMED ? g->taps : 1)
#define TARGETS (SUMMED ? 1 : g->taps)
#define CHILDREN(s) (SUMMED ? g->other[s] : g->own)
#define PARENTS(t) (SUMMED ? g->own : g->other[t])
#define WEIGHT(i, j, s, t) (l->weight + (((i) * J + (j)) * TAPS + g->tap[(s) + (t)]) * D * E)
#define INPUT(s, i) (((s) * l->types + (i)) * D)
#define COUPLING(i, t) (((i) * TARGETS + (t)) * J)
#define COUPLINGS COUPLING(l->types, 0)

// The rows of `size` values that `index` names -> `size` vectors. A lane with no row holds zeros.
static void into_lanes(const real *rows, const i64 index[LANES], i64 size, vec *to) {
    i64 n = 0;
    for (; n + LANES <= size; n += LANES) {
        vec x[LANES];
        EACH(k, LANES) x[k] = index[k] < 0 ? (vec){0} : AT(rows + index[k] * size + n);
        transpose_square(x);
        EACH(k, LANES) to[n + k] = x[k];
    }
    FOR(k, LANES)
        for (i64 m = n; m < size; m++) to[m][k] = index[k] < 0 ? 0 : rows[index[k] * size + m];
}

static void add_to_rows(const vec *from, const i64 index[LANES], i64 size, real *rows) {
    i64 n = 0;
    for (; n + LANES <= size; n += LANES) {
        vec x[LANES];
        EACH(k, LANES) x[k] = from[n + k];
        transpose_square(x);
        EACH(k, LANES) if (index[k] >= 0) AT(rows + index[k] * size + n) += x[k];
    }
    FOR(k, LANES)
        for (i64 m = n; m < size && index[k] >= 0; m++) rows[index[k] * size + m] += from[m][k];
}

// Find a group's neighbours, and read its children into `u`, [sources][types][D].
static void enter(const Layer *l, i64 group, Group *g, vec *u) {
    const i64 *ends[LANES];
    i64 first[LANES];
    FOR(k, LANES) {
        i64 own = g->own[k] = l->members[group * LANES + k];
        ends[k] = own < 0 ? 0 : l->table + own % l->owners * TAPS;
        first[k] = own / l->owners * l->others;
    }
    vec count = {0};
    g->taps = 0;
    FOR(tap, TAPS) {
        i64 any = 0;
        FOR(k, LANES) {
            i64 present = ends[k] && ends[k][tap] < l->others;
            g->other[g->taps][k] = present ? first[k] + ends[k][tap] : -1;
            g->present[g->taps][k] = present, any |= present;
        }
        if (any) count += g->present[g->taps], g->tap[g->taps++] = tap;
    }
    g->share = SUMMED ? splat(1) : 1 / choose(count > splat(0), count, splat(1));
    FOR(s, SOURCES) into_lanes(l->u, CHILDREN(s), l->types * D, u + INPUT(s, 0));
}

// A task is one band of groups. `spare` is its scratch, after that for `u`.
#define EACH_GROUP \
    const Layer layer_ = a->layer, *l = &layer_; \
    vec *u = (vec *)scratch, *spare = u + INPUT(SUMMED ? TAPS : 1, 0); \
    Group group_, *g = &group_; \
    for (i64 n_ = (2 * task + l->parity) * l->groups, end_ = n_ + l->groups; \
         n_ < end_ && (enter(l, n_, g, u), 1); n_++)

INLINE void add_vote(vec vote[PIECE], const int size, const vec u[D], const real *weight) {
    EACH_PIECE(first, count, D) EACH(d, count) EACH(e, size)
        vote[e] += weight[(first + d) * E + e] * u[first + d];
}

TASK(add_up, Layer layer; real *totals) {
    EACH_GROUP FOR(t, TARGETS) {
        FOR(j, J) EACH_PIECE(e, size, E) {
            vec sum[PIECE] = {0};
            FOR(i, l->types) FOR(s, SOURCES)
                add_vote(sum, size, u + INPUT(s, i), WEIGHT(i, j, s, t) + e);
            EACH(k, size) spare[j * E + e + k] = sum[k] * g->share;
        }
        add_to_rows(spare, PARENTS(t), ROW, a->totals);
    }
}

// The agreement of one target's votes with each of its `probes`, [count][ROW], goes to `scores`,
// [count][COUPLINGS]. The votes go to `votes`, [types][ROW], unless that is null.
INLINE void score(const Layer *l, const Group *g, const vec *u, i64 t, const vec *probes,
                  i64 count, vec *scores, vec *votes) {
    FOR(i, l->types) FOR(j, J) EACH_PIECE(e, size, E) {
        vec vote[PIECE] = {0};
        FOR(s, SOURCES) add_vote(vote, size, u + INPUT(s, i), WEIGHT(i, j, s, t) + e);
        if (votes) EACH(k, size) votes[i * ROW + j * E + e + k] = vote[k];
        FOR(n, count) {
            vec *to = scores + n * COUPLINGS + COUPLING(i, t) + j, sum[2] = {e ? *to : splat(0)};
            EACH(k, size) sum[k % 2] += vote[k] * probes[n * ROW + j * E + e + k];
            *to = sum[0] + sum[1];
        }
    }
}

// Logits to couplings and, unless it is null, their gradient to that of the logits. In place.
static void couple(const Layer *l, const Group *g, vec *logits, vec *grad) {
    FOR(i, l->types) {
        const i64 at = COUPLING(i, 0);
        for (i64 t = 0; !SUMMED && t < TARGETS; t++)
            FOR(j, J) logits[at + t * J + j] += (g->present[t] - 1) * (real)1e30;
        softmax(logits + at, TARGETS * J, l->slot);
        if (grad) softmax_backward(grad + at, logits + at, TARGETS * J);
    }
}

// Sum the votes by the softmax of their agreement with `history`. Given `grad`, whose agreement is
// the gradient of those couplings, sum them by that of the logits instead.
TASK(weigh, Layer layer; real *totals; const real *history, *grad) {
    EACH_GROUP {
        vec *rows = spare, *scores = rows + 2 * ROW, *votes = scores + 2 * COUPLINGS;
        FOR(t, TARGETS) {
            into_lanes(a->history, PARENTS(t), ROW, rows);
            if (a->grad) into_lanes(a->grad, PARENTS(t), ROW, rows + ROW);
            score(l, g, u, t, rows, a->grad ? 2 : 1, scores, votes + t * l->types * ROW);
        }
        couple(l, g, scores, a->grad ? scores + COUPLINGS : 0);
        if (a->grad) scores += COUPLINGS;
        FOR(t, TARGETS) {
            FOR(j, J) EACH_PIECE(e, size, E) {
                vec sum[PIECE] = {0};
                const vec *vote = votes + t * l->types * ROW + j * E + e;
                FOR(i, l->types) EACH(k, size)
                    sum[k] += scores[COUPLING(i, t) + j] * vote[i * ROW + k];
                EACH(k, size) rows[j * E + e + k] = sum[k];
            }
            add_to_rows(rows, PARENTS(t), ROW, a->totals);
        }
    }
}

// The gradients of the inputs and the weights. A parent's `vectors` are the gradients of its
// 1 + rounds totals, and then its histories. A vote's gradient is the first times its share, each
// other gradient times its coupling and, unless `detached`, each history times its logit's
// gradient. A task adds to its own copy of the weights' gradient, [TAPS][types][D][WIDE].
TASK(gather, Layer layer; const real *vectors; i64 rounds, detached; real *grad_u, *grad_weight) {
    const i64 rounds = a->rounds, terms = (a->detached ? 1 : 2) * rounds;
    const i64 each = (1 + 2 * rounds) * ROW;
    EACH_GROUP {
        vec *grad = spare, *grad_u = grad + WIDE, *vectors = grad_u + INPUT(SOURCES, 0);
        vec *scores = vectors + TARGETS * each;
        memset(grad, 0, (WIDE + INPUT(SOURCES, 0)) * sizeof(vec));
        FOR(t, TARGETS) {
            into_lanes(a->vectors, PARENTS(t), each, vectors + t * each);
            if (rounds) score(l, g, u, t, vectors + t * each + ROW, 2 * rounds, scores, 0);
        }
        FOR(n, rounds) couple(l, g, scores + (rounds + n) * COUPLINGS, scores + n * COUPLINGS);
        FOR(t, TARGETS) {
            FOR(i, l->types) {
                FOR(j, J) EACH_PIECE(e, size, E) {
                    vec sum[PIECE];
                    const vec *vector = vectors + t * each + j * E + e;
                    EACH(k, size) sum[k] = g->share * vector[k];
                    FOR(n, terms) {
                        i64 paired = n < rounds ? n + rounds : n - rounds;
                        vec factor = scores[paired * COUPLINGS + COUPLING(i, t) + j];
                        EACH(k, size) sum[k] += factor * vector[(1 + n) * ROW + k];
                    }
                    EACH(k, size) grad[j * E + e + k] = sum[k];
                }
                FOR(s, SOURCES) EACH_PIECE(d, size, D) {
                    vec sum[PIECE], *own = grad_u + INPUT(s, i) + d;
                    EACH(k, size) sum[k] = own[k];
                    FOR(j, J) EACH_PIECE(first, count, E) {
                        const real *weight = WEIGHT(i, j, s, t) + d * E + first;
                        EACH(e, count) EACH(k, size)
                            sum[k] += weight[k * E + e] * grad[j * E + first + e];
                    }
                    EACH(k, size) own[k] = sum[k];
                }
                // The weights' gradient is a sum over the positions, so they leave the lanes.
                for (i64 n = 0; n < ROW; n += LANES) {
                    vec x[LANES];
                    EACH(k, LANES) x[k] = grad[n + k];
                    transpose_square(x);
                    FOR(s, SOURCES) EACH_PIECE(d, size, D) {
                        const real *inputs = (const real *)(u + INPUT(s, i) + d);
                        const i64 row = INPUT(task * TAPS + g->tap[s + t], i) + d;
                        real *to = a->grad_weight + row * WIDE + n;
                        vec sum[PIECE];
                        EACH(k, size) sum[k] = AT(to + k * WIDE);
                        EACH(lane, LANES) EACH(k, size)
                            sum[k] += inputs[k * LANES + lane] * x[lane];
                        EACH(k, size) AT(to + k * WIDE) = sum[k];
                    }
                }
            }
        }
        FOR(s, SOURCES) add_to_rows(grad_u + INPUT(s, 0), CHILDREN(s), l->types * D, a->grad_u);
    }
}
