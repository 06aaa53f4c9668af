// What every kernel builds on: vectors of the processor's width, and tasks on torch's threads.
// The compiler is given `real`, which is float or double, and the kernel's sizes in capitals.

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#define LANES (BYTES / REAL_BYTES)

typedef real vec __attribute__((vector_size(BYTES)));
typedef real unaligned __attribute__((vector_size(BYTES), aligned(REAL_BYTES), may_alias));
#if REAL_BYTES == 4
typedef int32_t mask __attribute__((vector_size(BYTES)));
#else
typedef int64_t mask __attribute__((vector_size(BYTES)));
#endif

const long lanes = LANES;

// Sizes that reach an INLINE function as constants let its arrays live in registers.
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define AT(pointer) (*(unaligned *)(pointer))
#define CEIL(a, b) (((a) + (b) - 1) / (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// A hint may point past the end of an array, where C allows no pointer.
INLINE void prefetch(const real *base, long offset) {
    __builtin_prefetch((const void *)((uintptr_t)base + offset * sizeof(real)), 0, 3);
}

INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec choose(mask which, vec a, vec b) {
    return (vec)((which & (mask)a) | (~which & (mask)b));
}

// e^x for x <= 0, as 2^n e^r with |r| < 0.35. NaN stays NaN, and what would be subnormal is 0.
INLINE vec exponential(vec x) {
    const int single = REAL_BYTES == 4, digits = single ? 23 : 52;
    const real rounder = 1.5 * (1LL << digits);  // adding it leaves n in the lowest bits
    vec shifted = x * (real)1.4426950408889634 + rounder, n = shifted - rounder;
    vec r = x - n * (real)0.693359375 + n * (real)2.1219444005469058e-4;  // ln 2, in two parts
    const int degree = single ? 7 : 13;
    real factorial = 1;
    UNROLL for (int k = 2; k <= degree; k++) factorial *= k;
    vec series = splat(1 / factorial);
    UNROLL for (int k = degree; k > 0; k--) series = series * r + 1 / (factorial /= k);
    mask small = x < splat(single ? -87 : -708);
    mask power = ((mask)shifted - (mask)splat(rounder) + (single ? 127 : 1023)) & ~small;
    return series * (vec)(power << digits);
}

#if LANES == 16
#define ZIP(n) n, n + 16, n + 1, n + 17, n + 2, n + 18, n + 3, n + 19, \
               n + 4, n + 20, n + 5, n + 21, n + 6, n + 22, n + 7, n + 23
#elif LANES == 8
#define ZIP(n) n, n + 8, n + 1, n + 9, n + 2, n + 10, n + 3, n + 11
#elif LANES == 4
#define ZIP(n) n, n + 4, n + 1, n + 5
#else
#define ZIP(n) n, n + 2
#endif
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

INLINE void transpose_square(vec x[LANES]) {
    UNROLL for (int done = 1; done < LANES; done *= 2) {
        vec y[LANES];
        UNROLL for (int k = 0; k < LANES / 2; k++) {
            y[2 * k] = SHUFFLE(x[k], x[k + LANES / 2], ZIP(0));
            y[2 * k + 1] = SHUFFLE(x[k], x[k + LANES / 2], ZIP(LANES / 2));
        }
        UNROLL for (int k = 0; k < LANES; k++) x[k] = y[k];
    }
}

// to[column][row] = from[row][column]
__attribute__((unused)) static void transpose(long rows, long columns, const real *from,
                                              long from_stride, real *to, long to_stride) {
    long whole_rows = rows - rows % LANES, whole_columns = columns - columns % LANES;
    for (long row = 0; row < whole_rows; row += LANES)
        for (long column = 0; column < whole_columns; column += LANES) {
            vec x[LANES];
            UNROLL for (int k = 0; k < LANES; k++)
                x[k] = AT(from + (row + k) * from_stride + column);
            transpose_square(x);
            UNROLL for (int k = 0; k < LANES; k++) AT(to + (column + k) * to_stride + row) = x[k];
        }
    for (long row = 0; row < rows; row++)
        for (long column = row < whole_rows ? whole_columns : 0; column < columns; column++)
            to[column * to_stride + row] = from[row * from_stride + column];
}

// A kernel is a number of tasks, which write to different places and may run in any order. So
// the result does not depend on the threads. `a` holds the pointers and whole numbers that Python
// passed, in their order, and `scratch` is the thread's own.
#define TASK(name, ...) \
    typedef struct { __VA_ARGS__; } name##_arguments; \
    void name(const name##_arguments *a, long task, real *scratch)

typedef struct {
    void (*parallel)(void (*)(void *), void *, unsigned, unsigned);  // torch's GOMP_parallel
    void (*task)(const void *, long, real *);
    long tasks, threads;
    real *scratch;
    long scratch_size, next_task, next_thread, arguments[];
} Job;

static void work(void *data) {
    Job *job = data;
    long thread = __atomic_fetch_add(&job->next_thread, 1, __ATOMIC_RELAXED), task;
    while ((task = __atomic_fetch_add(&job->next_task, 1, __ATOMIC_RELAXED)) < job->tasks)
        job->task(job->arguments, task, job->scratch + thread * job->scratch_size);
}

void run(Job *job) { job->parallel(work, job, job->threads, 0); }
