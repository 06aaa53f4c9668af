// The softmax of dynamic routing and its gradient, in place, for each lane on its own.

// `slot` is one more logit, which is 0.
INLINE void softmax(vec *x, i64 count, i64 slot) {
    vec most = slot ? (vec){0} : x[0];
    for (i64 j = 0; j < count; j++) most = choose(x[j] > most, x[j], most);
    vec sum = slot ? exponential(-most) : (vec){0};
    for (i64 j = 0; j < count; j++) sum += x[j] = exponential(x[j] - most);
    sum = 1 / sum;
    for (i64 j = 0; j < count; j++) x[j] *= sum;
}

INLINE void softmax_backward(vec *grad, const vec *coupling, i64 count) {
    vec mean = {0};
    for (i64 j = 0; j < count; j++) mean += coupling[j] * grad[j];
    for (i64 j = 0; j < count; j++) grad[j] = coupling[j] * (grad[j] - mean);
}
