/* The linear law, clipped to its bounds. */
static void $NAME$(const double *x, const double *offset, double *control)
{
    static const double rest[$CONTROLS$] = {
        $CONTROL$};
    static const double gain[$CONTROLS$ * $STATES$] = {
        $GAIN$};
    static const double low[$CONTROLS$] = {
        $LOW$};
    static const double high[$CONTROLS$] = {
        $HIGH$};
    (void)x;
    for (long k = 0; k < $CONTROLS$; k++) {
        double a = rest[k];
        for (long i = 0; i < $STATES$; i++) a -= gain[k * $STATES$ + i] * offset[i];
        control[k] = a < low[k] ? low[k] : a > high[k] ? high[k] : a;
    }
}
