/* Runs a search from a, and returns whether it stalled at a kink. */
static int $NAME$_run(void (*begin)(const double *, double *),
                      void (*advance)(const double *, const double *, double *),
                      const double *x, const double *costate, double *a) {
    enum { M = $CONTROLS$ };
    double state[2][$SIZE$], expansion[1 + M + M * M];
    int now = 0, j;
    for (begin(a, state[0]); state[now][2 * M] == $RUNNING$; now = !now) {
        $NAME$_expansion(x, state[now], costate, expansion);
        advance(state[now], expansion, state[!now]);
    }
    for (j = 0; j < M; j++) a[j] = state[now][M + j];
    return state[now][2 * M] == $STALLED$;
}

/* The controls that minimise the Hamiltonian, sought from the best of a lattice. */
static void $NAME$(const double *x, const double *costate, double *a) {
    enum { M = $CONTROLS$ };
    static const double starts[] = {$STARTS$};
    double least = HUGE_VAL, value;
    int j, k;
    for (j = 0; j < M; j++) a[j] = NAN;
    for (k = 0; k < (int)(sizeof starts / sizeof *starts); k += M) {
        $NAME$_value(x, starts + k, costate, &value);
        if (value < least) for (least = value, j = 0; j < M; j++) a[j] = starts[k + j];
    }
    (void)($SEARCHES$);
}
