$FUNCTIONS$
/* Follows the network's law for $DEPTH$ steps, and acts on the gradient of that path's cost. */
static void $NAME$(const double *state, double *control)
{
    double x[$DEPTH$ + 1][$STATES$], p[$DEPTH$][$STATES$];
    double partial[$STATES$], probed[$STATES$] = {0}, back[2 * $STATES$];
    for (int i = 0; i < $STATES$; i++) x[0][i] = state[i];
    for (int k = 0; k < $DEPTH$; k++) {
        $GRADIENT$(x[k], p[k]);
        $NAME$_advance(x[k], p[k], x[k + 1]);
    }
    $GRADIENT$(x[$DEPTH$], partial);
    for (int k = $DEPTH$ - 1; k >= 0; k--) {
        $NAME$_retreat(x[k], p[k], partial, probed, back);
        $GRADIENT$(back, probed);
        for (int i = 0; i < $STATES$; i++) partial[i] = back[$STATES$ + i];
    }
    $NAME$_act(state, p[0], partial, probed, control);
}
