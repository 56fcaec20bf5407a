/* The controls, interpolated in the state and the time, for the regime nearest to the parameters. */
static void $NAME$(const double *x, const double *t, const double *p, double *control) {
    enum { D = $STATES$, M = $CONTROLS$, P = $PARAMETERS$, REGIMES = $REGIME_COUNT$, TIMES = $TIME_COUNT$ };
    static const double times[] = {$TIMES$}, regimes[] = {$REGIMES$};
    static const double controls[] = {
        $TABLE$};
    double weights[1 << D], offsets[D][2], beyond[D], mean[M] = {0}, least = HUGE_VAL, later = 0;
    long corners[1 << D], slice = 0, regime = 0, i;
    int j, step;
    for (i = 0; i < REGIMES; i++) {
        double distance = 0;
        for (j = 0; j < P; j++) distance += fabs(p[j] - regimes[i * P + j]);
        if (distance < least) least = distance, regime = i;
    }
    while (slice + 1 < TIMES && times[slice + 1] <= *t) slice++;
    if ($BLENDS$ && slice + 1 < TIMES) later = fmax(*t - times[slice], 0) / (times[slice + 1] - times[slice]);
    $NAME$_corners(x, corners, weights, offsets, beyond);
    for (step = 0; step <= (later > 0); step++) {
        const double *layer = controls + ((slice + step) * REGIMES + regime) * $NODES$ * M;
        for (i = 0; i < 1 << D; i++)
            for (j = 0; j < M; j++) mean[j] += (step ? later : 1 - later) * weights[i] * layer[corners[i] * M + j];
    }
    $NAME$_guard(x, mean, t, p, control);
}
