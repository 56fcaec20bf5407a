/* The gradient of the value. It turns into the regulator's next to the equilibrium. */
static void $NAME$(const double *x, double *gradient) {
    enum { D = $STATES$ };
    static const int periodic[] = {$PERIODIC$};
    static const double curvature[] = {$CURVATURE$};
    static const double slopes[] = {
        $SLOPES$};
    double weights[1 << D], offsets[D][2], beyond[D];
    long corners[1 << D];
    int corner, j, k;
    $NAME$_corners(x, corners, weights, offsets, beyond);
    for (k = 0; k < D; k++) {
        double slope = 0;
        for (corner = 0; corner < 1 << D; corner++) slope += weights[corner] * slopes[corners[corner] * D + k];
        for (corner = 0; corner < 1 << D; corner++) {
            double linear = slopes[corners[corner] * D + k];
            if (corners[corner] != $REST$) continue;
            for (j = 0; j < D; j++) linear += curvature[k * D + j] * offsets[j][corner >> j & 1];
            slope += weights[corner] * (linear - slope);
        }
        for (j = 0; j < D && !periodic[k]; j++) slope += $GROWTH$ * curvature[k * D + j] * beyond[j];
        gradient[k] = slope;
    }
}
