/* A feedback law made by covalue. C99; link with -lm. */

$PARTS$
/* Reads $STATES$ states and writes $CONTROLS$ controls.
   Returns 0, or 1 if a state or a control is not finite. */
int $NAME$(const double *state, double *control)
{
    double measured[$STATES$];
    for (int i = 0; i < $STATES$; i++)
        if (!isfinite(state[i])) return 1;
    $NAME$_measure(state, measured);
    $NAME$_act(state, measured, control);
    for (int i = 0; i < $CONTROLS$; i++)
        if (!isfinite(control[i])) return 1;
    return 0;
}
