// The C twin of particles.flan. SCHEDULE is given when it is compiled.
#include <stdbool.h>

#define main serial_main
#include "../kernels/particles.c"
#undef main

enum { CHUNK = 256 };

static bool is_spent[PARTICLE_COUNT];

int main(int argc, char **argv) {
    int64_t frames = argc > 1 ? atoll(argv[1]) : DEFAULT_SIZE;
    Particle *particles = malloc(PARTICLE_COUNT * sizeof *particles);
    int64_t respawned = 0;
    for (int64_t i = 0; i < PARTICLE_COUNT; i++)
        particles[i] = spawn();
    for (int64_t frame = 0; frame < frames; frame++) {
#pragma omp parallel for schedule(SCHEDULE)
        for (int64_t i = 0; i < PARTICLE_COUNT; i++) {
            Particle p = particles[i];
            if (p.life > 0.0f)
                particles[i] = advance(p);
            else
                is_spent[i] = true;
        }
        for (int64_t i = 0; i < PARTICLE_COUNT; i++)
            if (is_spent[i]) {
                is_spent[i] = false;
                particles[i] = spawn();
                respawned++;
            }
    }
    double x = 0.0, y = 0.0, speed = 0.0, n = PARTICLE_COUNT;
    for (int64_t i = 0; i < PARTICLE_COUNT; i++) {
        Particle p = particles[i];
        x += p.position.x;
        y += p.position.y;
        speed += magnitude(p.velocity);
    }
    printf("respawned %" PRId64 "\ncentre %.9f %.9f\nspeed %.9f\n", respawned, x / n, y / n, speed / n);
    free(particles);
    return 0;
}
