/* TDCa-IST at λ = 0 on a continuing, on-policy task, by hand, in float64 with vector instructions. */
#include <immintrin.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#ifdef __AVX512DQ__
#define LANES 8
typedef __m512d vec;
#define OP(name) _mm512_##name##_pd
static inline double total(vec x) { return _mm512_reduce_add_pd(x); }
static inline vec soft(vec x, vec t) { return x - _mm512_range_pd(x, t, 2); }
#else
#define LANES 4
typedef __m256d vec;
#define OP(name) _mm256_##name##_pd
static inline double total(vec x) { return (x[0] + x[1]) + (x[2] + x[3]); }
static inline vec soft(vec x, vec t) { return x - OP(min)(OP(max)(x, -t), t); }
#endif
#define PAIR for (int i = 0; i < 2; i++) /* two registers at a time hide the multiply-add's latency */

typedef struct { vec y[2], z[2], w[2]; } row; /* z holds νz */

static row *zero_rows(size_t count) {
    return memset(aligned_alloc(64, count * sizeof(row)), 0, count * sizeof(row));
}

/* Configurations across the lanes. `cells` is a multiple of 16; `phi` has steps + 1 rows. */
void across_cells(long cells, long steps, long n, const double *phi, const double *reward, double gamma,
                  const double *alpha, const double *kappa, const double *eta, const double *nu, double *out) {
    for (long first = 0; first < cells; first += 2 * LANES) {
        row *restrict s = zero_rows(n);
        vec a0[2], k[2], h[2], v[2], u[2];
        PAIR {
            long at = first + i * LANES;
            a0[i] = OP(loadu)(alpha + at), k[i] = OP(loadu)(kappa + at), h[i] = OP(loadu)(eta + at);
            v[i] = OP(loadu)(nu + at), u[i] = 1 - v[i];
        }
        for (long t = 0; t < steps; t++) {
            const double *restrict now = phi + t * n, *restrict next = now + n;
            vec here[2] = {0}, there[2] = {0}, guess[2] = {0}, p[2], q[2], r[2], cut[2], a[2];
            PAIR a[i] = a0[i] / (1 + v[i] * sqrt(t));
            for (long j = 0; j < n; j++) PAIR {
                vec theta = u[i] * s[j].y[i] + s[j].z[i];
                here[i] += theta * now[j], there[i] += theta * next[j], guess[i] += s[j].w[i] * now[j];
            }
            PAIR {
                vec delta = reward[t] + gamma * there[i] - here[i];
                p[i] = a[i] * delta, q[i] = -gamma * a[i] * guess[i];
                r[i] = k[i] * a[i] * (delta - guess[i]), cut[i] = a[i] * h[i];
            }
            for (long j = 0; j < n; j++) PAIR {
                vec theta = u[i] * s[j].y[i] + s[j].z[i];
                s[j].y[i] = soft(theta + p[i] * now[j] + q[i] * next[j], cut[i]);
                s[j].z[i] -= v[i] * v[i] * (theta - s[j].y[i]);
                s[j].w[i] += r[i] * now[j];
            }
        }
        for (long j = 0; j < n; j++) PAIR for (int lane = 0; lane < LANES; lane++)
            out[(first + i * LANES + lane) * n + j] = s[j].y[i][lane];
        free(s);
    }
}

/* Features across the lanes. `n` is a multiple of 16, and `phi` starts on a cache line. */
void across_features(long cells, long steps, long n, const double *phi, const double *reward, double gamma,
                     const double *alpha, const double *kappa, const double *eta, const double *nu, double *out) {
    const long rows = n / (2 * LANES), stretch = 48000 / n; /* samples that fit the second-level cache */
    row *all = zero_rows(cells * rows);
    for (long start = 0; start < steps; start += stretch) for (long c = 0; c < cells; c++) {
        row *restrict s = all + c * rows;
        const double v = nu[c], u = 1 - v;
        for (long t = start; t < steps && t < start + stretch; t++) {
            const vec *restrict now = (const vec *)(phi + t * n), *restrict next = now + 2 * rows;
            const double a = alpha[c] / (1 + v * sqrt(t));
            vec here[2] = {0}, there[2] = {0}, guesses[2] = {0}, cut = OP(set1)(a * eta[c]);
            for (long j = 0; j < rows; j++) PAIR {
                vec theta = u * s[j].y[i] + s[j].z[i];
                here[i] += theta * now[2 * j + i], there[i] += theta * next[2 * j + i];
                guesses[i] += s[j].w[i] * now[2 * j + i];
            }
            const double delta = reward[t] + total(gamma * (there[0] + there[1]) - (here[0] + here[1]));
            const double guess = total(guesses[0] + guesses[1]);
            const double p = a * delta, q = -gamma * a * guess, r = kappa[c] * a * (delta - guess);
            for (long j = 0; j < rows; j++) PAIR {
                vec theta = u * s[j].y[i] + s[j].z[i];
                s[j].y[i] = soft(theta + p * now[2 * j + i] + q * next[2 * j + i], cut);
                s[j].z[i] -= v * v * (theta - s[j].y[i]);
                s[j].w[i] += r * now[2 * j + i];
            }
        }
    }
    for (long j = 0; j < cells * rows; j++) PAIR OP(storeu)(out + (2 * j + i) * LANES, all[j].y[i]);
    free(all);
}

/* Subnormals are flushed during the call, as in the engine. */
void tdca_ist(long cells, long steps, long n, const double *phi, const double *reward, double gamma,
              const double *alpha, const double *kappa, const double *eta, const double *nu, double *out) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    (n < 128 ? across_cells : across_features)(cells, steps, n, phi, reward, gamma, alpha, kappa, eta, nu, out);
    _mm_setcsr(mode);
}
