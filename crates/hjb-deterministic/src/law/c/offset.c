/* The state less the equilibrium, the short way round where it has a period. */
static void $NAME$(const double *x, double *offset)
{
    static const double origin[$STATES$] = {
        $ORIGIN$};
    static const double periods[$STATES$] = {
        $PERIODS$};
    for (int i = 0; i < $STATES$; i++) {
        offset[i] = x[i] - origin[i];
        if (periods[i] > 0) offset[i] -= periods[i] * floor(offset[i] / periods[i] + 0.5);
    }
}
