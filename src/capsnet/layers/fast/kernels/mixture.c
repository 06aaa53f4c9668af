// An E-step of EM or variational Bayes routing and the moments that follow, forward and back.
//
// A vote is a ROWS×D pose times a D×COLUMNS weight. Each lane of a vector is one output type, and
// LANES of them make a block. A task takes whole samples, since all the windows that see a child
// compete for it. Votes are computed again in each pass, WIDTH columns at a time.

#include "common.h"

#define E (ROWS * COLUMNS)
#define POSE (ROWS * D)
#define PIECES (COLUMNS / WIDTH)
#define PIECE (ROWS * WIDTH)
#define PACKED (1 + 2 * E)  // a number, then two vectors of E: see Gaussians and Moments
// A coupling below e^FAINT is 0, so that no product with it is subnormal, which is slow.
#define FAINT (REAL_BYTES == 4 ? -50 : -500)

typedef struct {
    const real *poses;        // [B][children][POSE]
    const real *activations;  // [B][children]
    const unaligned *weight;  // [blocks][PIECES][I][D][WIDTH]
    const real *offsets;      // [I][E], or null
    const real *guard;
    const unaligned *gaussians;  // [B][positions][PACKED][blocks], or null in the first iteration
    vec *coupling;               // [B][positions][I][blocks], or in the first iteration one sample's
    unaligned *moments;          // [B][positions][PACKED][blocks]
    const i64 *table;            // [positions][I]: which child each input is
    i64 children, positions, inputs, outputs, blocks;
} Layer;

#define EACH_INPUT(l, position, i, child) \
    for (i64 i = 0, child; i < (l)->inputs && (child = (l)->table[position * (l)->inputs + i], 1); \
         i++)
#define EACH(k, count) UNROLL for (int k = 0; k < (count); k++)
#define FOR(k, count) for (i64 k = 0; k < (count); k++)
#define ENTRY(piece, k) ((k) / WIDTH * COLUMNS + (piece) * WIDTH + (k) % WIDTH)

INLINE i64 weight_at(const Layer *l, i64 block, i64 piece, i64 i) {
    return ((block * PIECES + piece) * l->inputs + i) * D * WIDTH;
}

INLINE void cast(vec vote[PIECE], const Layer *l, const real *pose, i64 block, i64 piece,
                 i64 i) {
    const unaligned *w = l->weight + weight_at(l, block, piece, i);
    EACH(k, PIECE) vote[k] = pose[k / WIDTH * D] * w[k % WIDTH];
    EACH(d, D - 1) EACH(k, PIECE)
        vote[k] += pose[k / WIDTH * D + d + 1] * w[(d + 1) * WIDTH + k % WIDTH];
    if (__builtin_expect(l->offsets != 0, 0))
        EACH(k, PIECE) vote[k] += l->offsets[i * E + ENTRY(piece, k)];
}

INLINE real sum_lanes(vec x) {
    real sum = 0;
    EACH(lane, LANES) sum += x[lane];
    return sum;
}

// result[i] = start + Σ_e x (linear + square · x), where x = vote − centre. `linear` may be null.
// The arrays are one position's, and have the blocks last.
INLINE void quadratic(const Layer *l, const real *poses, i64 position, const unaligned *start,
                      const unaligned *centre, const unaligned *linear, const unaligned *square,
                      real factor, vec *result) {
    const i64 blocks = l->blocks;
    FOR(block, blocks) {
        FOR(i, l->inputs) result[i * blocks + block] = start[block];
        FOR(piece, PIECES) {
            vec c[PIECE], a[PIECE], b[PIECE];
            EACH(k, PIECE) {
                i64 at = ENTRY(piece, k) * blocks + block;
                c[k] = centre[at], a[k] = factor * square[at];
                if (linear) b[k] = linear[at];
            }
            EACH_INPUT(l, position, i, child) {
                vec x[PIECE], sum = result[i * blocks + block];
                cast(x, l, poses + child * POSE, block, piece, i);
                EACH(k, PIECE) {
                    x[k] -= c[k];
                    sum += x[k] * (linear ? b[k] + a[k] * x[k] : a[k] * x[k]);
                }
                result[i * blocks + block] = sum;
            }
        }
    }
}

// One sample's agreements, in place, to couplings that sum to 1 for each child.
static void softmax(const Layer *l, vec *coupling, vec *scratch) {
    const i64 blocks = l->blocks;
    vec *peaks = scratch, *totals = scratch + l->children, lowest = splat(-__builtin_inf()), lane;
    EACH(k, LANES) lane[k] = k;
    mask unused = lane >= splat(l->outputs - (blocks - 1) * LANES);  // in the last block
    FOR(child, l->children) peaks[child] = lowest, totals[child] = splat(0);
    FOR(p, l->positions) EACH_INPUT(l, p, i, child) {
        vec *x = coupling + (p * l->inputs + i) * blocks;
        x[blocks - 1] = choose(unused, lowest, x[blocks - 1]);
        FOR(block, blocks) peaks[child] = choose(x[block] > peaks[child], x[block], peaks[child]);
    }
    FOR(child, l->children) {
        real peak = peaks[child][0];
        EACH(k, LANES) peak = peaks[child][k] > peak ? peaks[child][k] : peak;
        peaks[child] = splat(peak);
    }
    FOR(p, l->positions) EACH_INPUT(l, p, i, child) FOR(block, blocks) {
        vec *x = coupling + (p * l->inputs + i) * blocks + block, below = *x - peaks[child];
        *x = choose(below < splat(FAINT), splat(0), exponential(below));
        totals[child] += *x;
    }
    FOR(child, l->children) totals[child] = splat(1 / sum_lanes(totals[child]));
    FOR(p, l->positions) EACH_INPUT(l, p, i, child) FOR(block, blocks)
        coupling[(p * l->inputs + i) * blocks + block] *= totals[child];
}

// One position's. The scatter is taken about the finished mean, so that nothing cancels.
static void moments(const Layer *l, const real *poses, const real *activations, i64 position,
                    const vec *coupling, unaligned *result, vec *scratch) {
    const i64 blocks = l->blocks;
    vec *weights = scratch, *votes = scratch + l->inputs;
    FOR(block, blocks) {
        vec mass = {0};
        EACH_INPUT(l, position, i, child)
            mass += weights[i] = coupling[i * blocks + block] * activations[child];
        result[block] = mass;
        FOR(piece, PIECES) {
            vec mean[PIECE] = {{0}}, scatter[PIECE] = {{0}};
            EACH_INPUT(l, position, i, child) {
                vec vote[PIECE], weight = weights[i];
                cast(vote, l, poses + child * POSE, block, piece, i);
                EACH(k, PIECE) mean[k] += weight * (votes[i * PIECE + k] = vote[k]);
            }
            EACH(k, PIECE) mean[k] /= mass + *l->guard;
            FOR(i, l->inputs) EACH(k, PIECE) {
                vec x = votes[i * PIECE + k] - mean[k];
                scatter[k] += weights[i] * x * x;
            }
            EACH(k, PIECE) {
                result[(1 + ENTRY(piece, k)) * blocks + block] = mean[k];
                result[(1 + E + ENTRY(piece, k)) * blocks + block] = scatter[k];
            }
        }
    }
}

TASK(forward, Layer layer) {
    const Layer layer = a->layer, *l = &layer;
    const i64 blocks = l->blocks, window = l->inputs * blocks, first = task * l->positions;
    const real *poses = l->poses + task * l->children * POSE;
    vec *coupling = l->coupling + (l->gaussians ? first * window : 0);
    if (l->gaussians) {
        FOR(p, l->positions) {
            const unaligned *g = l->gaussians + (first + p) * PACKED * blocks;
            quadratic(l, poses, p, g, g + blocks, 0, g + (1 + E) * blocks, -0.5,
                      coupling + p * window);
        }
        softmax(l, coupling, (vec *)scratch);
    }
    FOR(p, l->positions)
        moments(l, poses, l->activations + task * l->children, p, coupling + p * window,
                l->moments + (first + p) * PACKED * blocks, (vec *)scratch);
}

// What the votes of one position and block need for their gradient, and what they add up.
typedef struct {
    vec mean[E], linear[E], square[E];  // a weight r has the gradient x (linear + square · x)
    vec centre[E], precision[E];        // of the E-step
    vec sums[PACKED];                   // of an agreement's gradient g: g, g x and g x²
} Factors;

// Take one vote's gradient on to its weights, and to its pose, which still has the lanes to sum.
INLINE void spread(const Layer *l, const int e_step, Factors *restrict f, const real *pose,
                   i64 block, i64 i, vec weight, vec grad_agreement, vec grad_pose[POSE],
                   vec *restrict grad_weight) {
    vec grad[E];
    if (e_step) f->sums[0] += grad_agreement;
    EACH(piece, PIECES) {
        vec vote[PIECE], *to = grad_weight + weight_at(l, block, piece, i);
        cast(vote, l, pose, block, piece, i);
        EACH(k, PIECE) {
            const int e = ENTRY(piece, k);
            vec own = weight * (f->linear[e] + f->square[e] * (vote[k] - f->mean[e]));
            if (e_step) {
                vec x = vote[k] - f->centre[e], pull = grad_agreement * x;
                f->sums[1 + e] += pull, f->sums[1 + E + e] += pull * x;
                own -= pull * f->precision[e];
            }
            grad[e] = vote[k] = own;
        }
        __asm__("" : "+r"(pose));  // read the pose again, which is cheaper than spilling it
        EACH(d, D) EACH(column, WIDTH) {
            vec sum = to[d * WIDTH + column];
            EACH(row, ROWS) sum += pose[row * D + d] * vote[row * WIDTH + column];
            to[d * WIDTH + column] = sum;
        }
        __asm__("" : "+r"(pose));
    }
    EACH(row, ROWS) EACH(d, D) {
        vec sum = grad_pose[row * D + d];
        EACH(column, COLUMNS)
            sum += grad[row * COLUMNS + column] *
                   l->weight[weight_at(l, block, column / WIDTH, i) + d * WIDTH + column % WIDTH];
        grad_pose[row * D + d] = sum;
    }
}

// to[k] += the sum of x[k]'s lanes. `x` has whole squares of vectors.
INLINE void add_lane_sums(vec *x, real *to) {
    EACH(square, CEIL(POSE, LANES)) {
        vec *rows = x + square * LANES;
        UNROLL for (int count = LANES / 2; count; count /= 2) EACH(k, count) {
            vec a = rows[k], b = rows[k + count];
            rows[k] = SHUFFLE(a, b, ZIP(0)) + SHUFFLE(a, b, ZIP(LANES / 2));
        }
        if ((square + 1) * LANES <= POSE) AT(to + square * LANES) += rows[0];
        else EACH(k, POSE % LANES) to[square * LANES + k] += rows[0][k];
    }
}

TASK(backward, Layer layer; const unaligned *grad; real *grad_poses, *grad_activations;
     vec *grad_weight; unaligned *grad_gaussians; i64 batch, part) {
    const Layer layer = a->layer, *l = &layer;
    const i64 blocks = l->blocks, window = l->inputs * blocks, size = weight_at(l, blocks, 0, 0);
    vec *grad_weight = a->grad_weight + task * size, *grad_r = (vec *)scratch;
    vec *linear = grad_r + l->positions * window, *totals = linear + l->positions * E * blocks;
    Factors *factors = (Factors *)(totals + l->children);
    memset(grad_weight, 0, size * sizeof(vec));

    for (i64 b = task * a->part; b < MIN((task + 1) * a->part, a->batch); b++) {
        const i64 first = b * l->positions;
        const real *poses = l->poses + b * l->children * POSE;
        const real *activations = l->activations + b * l->children;
        const vec *coupling = l->coupling + (l->gaussians ? first * window : 0);
        real *grad_poses = a->grad_poses + b * l->children * POSE;
        real *grad_activations = a->grad_activations + b * l->children;
        memset(grad_poses, 0, l->children * POSE * sizeof(real));
        memset(totals, 0, l->children * sizeof(vec));

        // The gradient of each r, and from those that of each activation.
        FOR(p, l->positions) {
            const unaligned *m = l->moments + (first + p) * PACKED * blocks, *mean = m + blocks;
            const unaligned *g = a->grad + (first + p) * PACKED * blocks;
            const unaligned *grad_mean = g + blocks, *grad_scatter = grad_mean + E * blocks;
            vec *own = linear + p * E * blocks;
            // The guard leaves Σ r (vote − mean) at guard · mean, and not at 0.
            FOR(k, E * blocks)
                own[k] = (grad_mean[k] - 2 * *l->guard * grad_scatter[k] * mean[k]) /
                         (m[k % blocks] + *l->guard);
            quadratic(l, poses, p, g, mean, own, grad_scatter, 1, grad_r + p * window);
            EACH_INPUT(l, p, i, child) FOR(block, blocks) {
                i64 at = p * window + i * blocks + block;
                totals[child] += coupling[at] * grad_r[at];
            }
        }
        FOR(child, l->children) grad_activations[child] = sum_lanes(totals[child]);

        FOR(p, l->positions) {
            const i64 packed = (first + p) * PACKED * blocks;
            FOR(block, blocks) {
                Factors *f = factors + block;
                memset(f->sums, 0, sizeof f->sums);
                FOR(e, E) {
                    i64 at = packed + (1 + e) * blocks + block, next = at + E * blocks;
                    f->mean[e] = l->moments[at], f->square[e] = 2 * a->grad[next];
                    f->linear[e] = linear[(p * E + e) * blocks + block];
                    if (!l->gaussians) continue;
                    f->centre[e] = l->gaussians[at], f->precision[e] = l->gaussians[next];
                }
            }
            EACH_INPUT(l, p, i, child) {
                vec grad_pose[CEIL(POSE, LANES) * LANES];
                EACH(k, CEIL(POSE, LANES) * LANES) grad_pose[k] = splat(0);
                FOR(block, blocks) {
                    i64 at = p * window + i * blocks + block;
                    const real *pose = poses + child * POSE;
                    vec r = coupling[at] * activations[child];
                    vec g = r * (grad_r[at] - grad_activations[child]);  // through the softmax
                    Factors *f = factors + block;
                    if (l->gaussians) spread(l, 1, f, pose, block, i, r, g, grad_pose, grad_weight);
                    else spread(l, 0, f, pose, block, i, r, g, grad_pose, grad_weight);
                }
                add_lane_sums(grad_pose, grad_poses + child * POSE);
            }
            if (l->gaussians) FOR(block, blocks) {
                const Factors *f = factors + block;
                unaligned *to = a->grad_gaussians + packed + block;
                to[0] = f->sums[0];
                FOR(e, E) {
                    to[(1 + e) * blocks] = f->sums[1 + e] * f->precision[e];
                    to[(1 + E + e) * blocks] = (real)-0.5 * f->sums[1 + E + e];
                }
            }
        }
    }
}
