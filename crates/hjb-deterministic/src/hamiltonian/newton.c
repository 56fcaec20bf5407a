/* The controls that minimise the Hamiltonian: projected Newton from the best of a lattice. */
static void $NAME$(const double *x, const double *costate, double *a) {
    enum { M = $CONTROLS$ };
    static const double low[] = {$LOW$}, high[] = {$HIGH$}, scale[] = {$SCALES$};
    static const double starts[] = {$STARTS$};
    double trial[M], step[M] = {0}, factor[M][M], e[1 + M + M * M], best = HUGE_VAL, length = 1;
    int blocked[M], turn = 0, round, i, j, k;
    for (j = 0; j < M; j++) a[j] = trial[j] = NAN;
    for (k = 0; k < (int)(sizeof starts / sizeof *starts); k += M) {
        $NAME$_value(x, starts + k, costate, e);
        if (e[0] < best) for (best = e[0], j = 0; j < M; j++) a[j] = trial[j] = starts[k + j];
    }
    if (!isfinite(best)) return;
    for (round = 0; round < $MAX_TRIALS$; round++) {
        int settled = 1, runaway;
        $NAME$_expansion(x, trial, costate, e);
        if (round == 0 || e[0] <= best + 1e-15 * fabs(best)) {
            best = e[0];
            length = fmin(2 * length, 1);
            for (k = 1; k < 1 + M + M * M; k++) e[k] = isnan(e[k]) ? 0 : fmax(fmin(e[k], 1e150), -1e150);
            for (j = 0; j < M; j++) {
                double room = e[1 + j] > 0 ? trial[j] - low[j] : high[j] - trial[j];
                a[j] = trial[j];
                blocked[j] = turn > 0 || (room <= 1e-3 * scale[j] && room * e[1 + M + j * M + j] <= fabs(e[1 + j]));
            }
            for (i = 0; i < M; i++) {
                step[i] = turn == 0 || (turn - 1) % M == i ? -e[1 + i] : 0;
                for (j = 0; j <= i; j++) {
                    double sum = j < i && (blocked[i] || blocked[j]) ? 0 : e[1 + M + i * M + j];
                    for (k = 0; k < j; k++) sum -= factor[i][k] * factor[j][k] * factor[k][k];
                    if (j < i) {
                        factor[i][j] = sum / factor[j][j];
                        step[i] -= factor[i][j] * step[j];
                    } else {
                        double least = fabs(step[i]) / (4 * (fabs(a[i]) + scale[i]));
                        factor[i][i] = fmax(fmax(fabs(sum), least), 1e-150);
                    }
                }
            }
            for (i = M - 1; i >= 0; i--) {
                step[i] /= factor[i][i];
                for (j = i + 1; j < M; j++) step[i] -= factor[j][i] * step[j];
            }
        } else {
            length /= 4;
        }
        runaway = best == -HUGE_VAL;
        for (j = 0; j < M; j++) {
            double next = a[j] + length * step[j];
            trial[j] = next < low[j] ? low[j] : next > high[j] ? high[j] : next;
            settled &= fabs(trial[j] - a[j]) <= $TOLERANCE$ * (fabs(a[j]) + 1e-3 * scale[j]);
            runaway |= !(fabs(trial[j]) <= $RUNAWAY$ * scale[j]);
        }
        runaway |= round + 1 == $MAX_TRIALS$ && length == 1 && !settled;
        if (runaway || (settled && length == 1)) for (j = 0; j < M; j++) a[j] = runaway ? NAN : trial[j];
        if (runaway) return;
        if (!settled) continue;
        if (M == 1 || (length == 1 && turn == 0) || turn == 2 * M) return;
        for (best = HUGE_VAL, length = 1, turn++, j = 0; j < M; j++) trial[j] = a[j];
    }
}
