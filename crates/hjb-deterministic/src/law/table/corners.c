/* The corners of the cell that holds x, and their weights. Offsets are from the cell's two ends
   along each axis, and beyond is how far x is outside the mesh. */
static void $NAME$_corners(const double *x, long *corners, double *weights, double offsets[][2], double *beyond) {
    static const double nodes[] = {$NODES$};
    static const long cells[] = {$CELLS$};
    static const int periodic[] = {$PERIODIC$};
    const double *axis = nodes;
    int corner, k;
    corners[0] = 0;
    weights[0] = 1;
    for (k = 0; k < $STATES$; axis += cells[k++] + 1) {
        long low = 0, high = cells[k];
        double at = x[k], period = axis[high] - axis[0], fraction;
        if (periodic[k]) at -= period * floor((at - axis[0]) / period);
        at = fmin(fmax(at, axis[0]), axis[high]);
        beyond[k] = periodic[k] ? 0 : x[k] - at;
        while (high - low > 1) *(at < axis[(low + high) / 2] ? &high : &low) = (low + high) / 2;
        offsets[k][0] = at - axis[low];
        offsets[k][1] = at - axis[high];
        fraction = offsets[k][0] / (axis[high] - axis[low]);
        for (corner = 0; corner < 1 << k; corner++) {
            corners[corner] = corners[corner] * (cells[k] + 1) + low;
            corners[corner + (1 << k)] = corners[corner] + 1;
            weights[corner + (1 << k)] = weights[corner] * fraction;
            weights[corner] *= 1 - fraction;
        }
    }
}

