
/* Leaves among the units the gradient of pull . outputs in the features. */
static void $NAME$_pull_back(const double *pull, const double *slopes, double *units)
{
    for (int i = 0; i < $UNITS$; i++) units[i] = 0.0;
    for (int i = 0; i < $CONTROLS$; i++) units[$UNITS$ - $CONTROLS$ + i] = pull[i];
    for (int index = $HIDDEN$; index >= 0; index--) {
        const long *layer = $NAME$_layers[index];
        const float *weight = $NAME$_weights + layer[4];
        for (long i = layer[2]; i < layer[3] && index < $HIDDEN$; i++) units[i] *= slopes[i];
        for (long j = layer[0]; j < layer[1]; j++)
            for (long i = layer[2]; i < layer[3]; i++) units[j] += (double)*weight++ * units[i];
    }
}

/* Moves the nudges against the gradient of the breaches, of which step `last` has the last. */
static void $NAME$_correct(const double *path, const double *outputs, const double *anchor,
    const double *slopes, double worst, int last, double *nudges)
{
    double adjoint[1 + $STATES$] = {0.0}, units[$UNITS$] = {0.0};
    double gradients[2 * $DEPTH$ * $CONTROLS$] = {0.0}, back[1 + $STATES$ + 3 * $CONTROLS$];
    double last_move[$DEPTH$ * $CONTROLS$];
    for (int i = 0; i < $DEPTH$ * $CONTROLS$; i++) last_move[i] = nudges[$DEPTH$ * $CONTROLS$ + i];
    for (int k = $DEPTH$ - 1; k >= 0; k--) {
        double *pair = gradients + 2 * k * $CONTROLS$;
        if (k > last) {
            for (int i = 0; i < $CONTROLS$; i++) pair[i] = nudges[k * $CONTROLS$ + i];
            continue;
        }
        $NAME$_retreat(path + $CONTEXT$ + k * $FRAME$, outputs + k * $CONTROLS$, path, anchor, &worst,
            adjoint, units + $INPUTS$, back);
        for (int i = 0; i <= $STATES$; i++) adjoint[i] = back[i];
        for (int i = 0; i < 2 * $CONTROLS$; i++) pair[i] = back[1 + $STATES$ + $CONTROLS$ + i];
        if (k > 0) $NAME$_pull_back(back + 1 + $STATES$, slopes + k * $UNITS$, units);
    }
    $NAME$_project(gradients, last_move, adjoint, nudges);
}
