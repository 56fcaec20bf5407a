/* A feedback law made by covalue. C99; link with -lm. */

$PARTS$
/* Reads $STATES$ states and $PARAMETERS$ parameters, and writes $CONTROLS$ controls.
   Returns 0, or 1 if an input or a control is not finite, or a time is outside the horizon. */
int $NAME$(const double *state, $ARGUMENTS$double *control)
{
    for (int i = 0; i < $STATES$; i++)
        if (!isfinite(state[i])) return 1;
    $BODY$
    for (int i = 0; i < $CONTROLS$; i++)
        if (!isfinite(control[i])) return 1;
    return 0;
}
