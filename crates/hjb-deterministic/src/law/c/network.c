/* The gradient of the value: a quadratic plus ridge functions. */
static void $NAME$(const double *x, double *gradient)
{
    static const double costate[$STATES$] = {
        $COSTATE$};
    static const double curvature[$STATES$ * $STATES$] = {
        $CURVATURE$};
    static const double directions[$RIDGES$ * $STATES$] = {
        $DIRECTIONS$};
    static const double coefficients[$RIDGES$ * $TERMS$] = {
        $COEFFICIENTS$};
    double offset[$STATES$];
    $NAME$_offset(x, offset);
    for (long i = 0; i < $STATES$; i++) {
        gradient[i] = costate[i];
        for (long k = 0; k < $STATES$; k++) gradient[i] += curvature[i * $STATES$ + k] * offset[k];
    }
    for (long j = 0; j < $RIDGES$; j++) {
        const double *w = directions + j * $STATES$, *c = coefficients + j * $TERMS$;
        double z = 0, p = 0, dp = 0;
        for (int i = 0; i < $STATES$; i++) z += w[i] * offset[i];
        const double t = z / sqrt(1 + z * z);
        for (int k = $TERMS$ - 1; k > 0; k--) {
            dp = dp * t + p;
            p = p * t + c[k];
        }
        const double slope = c[0] + z * (2 * p + t * (1 - t * t) * dp);
        for (int i = 0; i < $STATES$; i++) gradient[i] += slope * w[i];
    }
}
