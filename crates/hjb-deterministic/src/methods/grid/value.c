/* The gradient of the value, interpolated on a uniform mesh. Lengths are in cells. */
static void $NAME$(const double *x, double *gradient) {
    enum { D = $STATES$ };
    static const double low[] = {$LOW$}, spacing[] = {$SPACING$};
    static const double cells[] = {$CELLS$}, periodic[] = {$PERIODIC$};
    static const double rest[] = {$REST$}, rest_slopes[] = {$REST_SLOPES$};
    static const double curvature[] = {$CURVATURE$};
    static const double slopes[] = {
        $SLOPES$};
    double fraction[D], beyond[D], offset[D], slope[D] = {0}, share = 1;
    long strides[D], stride = 1, base = 0;
    int corner, j, k;
    for (k = D - 1; k >= 0; k--) {
        double unfolded = (x[k] - low[k]) / spacing[k], position = unfolded, index;
        if (position < 0 || position > cells[k]) {
            if (periodic[k] > 0) position = fmod(position, cells[k]) + (position < 0 ? cells[k] : 0);
            else position = position < 0 ? 0 : cells[k];
        }
        index = position > 0 ? fmin(floor(position), cells[k] - 1) : 0;
        fraction[k] = position - index;
        beyond[k] = periodic[k] > 0 ? 0 : unfolded - position;
        offset[k] = position - rest[k];
        share *= fmax(1 - fabs(offset[k]), 0);
        strides[k] = stride;
        base += (long)index * stride;
        stride *= (long)cells[k] + 1;
    }
    for (corner = 0; corner < 1 << D; corner++) {
        double weight = 1;
        long node = base;
        for (k = 0; k < D; k++) {
            weight *= corner >> k & 1 ? fraction[k] : 1 - fraction[k];
            node += (corner >> k & 1) * strides[k];
        }
        for (k = 0; k < D; k++) slope[k] += weight * slopes[node * D + k];
    }
    for (k = 0; k < D; k++) {
        if (share > 0) {
            double linear = rest_slopes[k];
            for (j = 0; j < D; j++) linear += curvature[k * D + j] * offset[j];
            slope[k] += share * (linear - slope[k]);
        }
        for (j = 0; j < D && !(periodic[k] > 0); j++) slope[k] += curvature[k * D + j] * beyond[j];
        gradient[k] = slope[k] / spacing[k];
    }
}
