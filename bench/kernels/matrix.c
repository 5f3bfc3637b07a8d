// The C twin of matrix.flan.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIZE = 40 };

static void add_scaled(float *to, const float *from, int64_t count, float factor) {
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

static void multiply(float *out, const float *a, const float *b, int64_t n) {
    for (int64_t row = 0; row < n; row++) {
        float *sums = out + row * n;
        for (int64_t i = 0; i < n; i++)
            sums[i] = 0;
        for (int64_t k = 0; k < n; k++)
            add_scaled(sums, b + k * n, n, a[row * n + k]);
    }
}

static void blur(float *out, const float *from, int64_t count, float factor) {
    for (int64_t i = 1; i < count - 1; i++)
        out[i] = factor * (from[i - 1] + from[i] + from[i + 1]);
}

int main(int argc, char **argv) {
    int64_t n = argc > 1 ? atoll(argv[1]) : DEFAULT_SIZE;
    float *a = calloc(n * n, 4), *b = calloc(n * n, 4), *product = calloc(n * n, 4);
    double total = 0;
    for (int64_t i = 0; i < n * n; i++) {
        a[i] = i % 7;
        b[i] = i % 3;
    }
    for (int round = 0; round < 30; round++) {
        multiply(product, a, b, n);
        blur(a, product, n * n, 1.0f / (float)(3 * n));
    }
    for (int64_t i = 0; i < n * n; i++)
        total += a[i];
    printf("total %.3f\n", total);
    return 0;
}
