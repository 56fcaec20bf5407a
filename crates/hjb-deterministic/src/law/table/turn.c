
/* The same gradient, in the states' own coordinates. */
static void $NAME$(const double *x, double *gradient) {
    enum { D = $STATES$ };
    static const double turn[] = {$TURN$};
    double turned[D] = {0}, slope[D];
    int k;
    for (k = 0; k < D * D; k++) turned[k / D] += turn[k] * x[k % D];
    $NAME$_turned(turned, slope);
    for (k = 0; k < D; k++) gradient[k] = 0;
    for (k = 0; k < D * D; k++) gradient[k % D] += turn[k] * slope[k / D];
}
