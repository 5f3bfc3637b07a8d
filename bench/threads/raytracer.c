// The C twin of raytracer.flan. SCHEDULE is given when it is compiled.
#define main serial_main
#include "../kernels/raytracer.c"
#undef main

enum { CHUNK = 1 };

int main(int argc, char **argv) {
    int64_t n = argc > 1 ? atoll(argv[1]) : DEFAULT_SIZE;
    Scene scene = build_scene();
    Vec3 sun = normalise((Vec3){-0.5, 1.0, -0.6});
    Vec3 eye = {0.0, 2.5, -2.0}, total = {0.0, 0.0, 0.0};
    Vec3 *picture = calloc(n * n, sizeof *picture);
    uint64_t hash = 0xcbf29ce484222325;
#pragma omp parallel for schedule(SCHEDULE)
    for (int64_t row = 0; row < n; row++)
        for (int64_t column = 0; column < n; column++) {
            double across = ((double)column + 0.5) / (double)n - 0.5;
            double up = 0.3 - ((double)row + 0.5) / (double)n;
            picture[row * n + column] = trace(scene, sun, (Ray){eye, normalise((Vec3){across, up, 1.0})}, 4);
        }
    for (int64_t i = 0; i < n * n; i++) {
        Vec3 colour = picture[i];
        total = add(total, colour);
        hash = mix_in(mix_in(mix_in(hash, colour.x), colour.y), colour.z);
    }
    Vec3 mean = scale(total, 1.0 / (double)(n * n));
    printf("mean %.9f %.9f %.9f\nhash %016" PRIx64 "\n", mean.x, mean.y, mean.z, hash);
    free(picture);
    free(scene.at);
    return 0;
}
