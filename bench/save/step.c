typedef struct { double x, y, vx, vy; long hits; } Body;

long step(Body *bodies, long count, double dt, long seed) {
    long score = seed % 1000;
    for (Body *body = bodies; body < bodies + count; body++) {
        body->vy += 9.8 * dt;
        body->x += body->vx * dt;
        body->y += body->vy * dt;
        if (body->y > 480.0) {
            body->y = 480.0;
            body->vy *= -0.8;
            body->hits++;
        }
        if (body->x < 0.0 || body->x > 640.0) {
            body->vx = -body->vx;
            body->hits++;
        }
        score += body->hits;
    }
    return score;
}
