$FUNCTIONS$
/* For each layer: the units that it reads, those that it writes, and its first weight. */
static const long $NAME$_layers[][5] = {$LAYERS$};
static const float $NAME$_weights[] = {
    $WEIGHTS$};

/* The network's outputs, and the slopes of its units. */
static void $NAME$_network(const double *features, double *slopes, double *out)
{
    double units[$UNITS$];
    for (int i = 0; i < $FEATURES$; i++) units[$INPUTS$ + i] = features[i];
    for (int index = 0; index <= $HIDDEN$; index++) {
        const long *layer = $NAME$_layers[index];
        const float *weight = $NAME$_weights + layer[4];
        units[layer[1] - 1] = 1.0;
        for (long i = layer[2]; i < layer[3]; i++) slopes[i] = 0.0;
        for (long j = layer[0]; j < layer[1]; j++)
            for (long i = layer[2]; i < layer[3]; i++) slopes[i] += (double)*weight++ * units[j];
        for (long i = layer[2]; i < layer[3] && index < $HIDDEN$; i++) {
            const double z = slopes[i], inverse = 1.0 / sqrt(z * z + 1.0);
            const double step = z * inverse * 0.5 + 0.5;
            units[i] = z * step;
            slopes[i] = step + (step - 0.5) * inverse * inverse;
        }
    }
    for (int i = 0; i < $CONTROLS$; i++) out[i] = slopes[$UNITS$ - $CONTROLS$ + i];
}
$KEEPER$
/* Follows the network for $DEPTH$ steps, and corrects its controls while they break a limit. */
static void $NAME$(const double *state, const double *time, const double *parameters, double *control)
{
    double path[$CONTEXT$ + ($DEPTH$ + 1) * $FRAME$], slopes[$DEPTH$ * $UNITS$], anchor[$CONTROLS$];
    double outputs[$DEPTH$ * $CONTROLS$], nudges[2 * $DEPTH$ * $CONTROLS$] = {0.0}, least = 0.0;
    const double *first = path + $CONTEXT$ + $FRAME$ + 1;
    int reach = $DEPTH$, patience = $PATIENCE$;
    $NAME$_start(state, time, parameters, path);
    $NAME$_network(path + $CONTEXT$ - $FEATURES$, slopes, anchor);
    for (int pass = 0; reach > 0; pass++) {
        double worst = 0.0;
        int last = 0, is_better;
        for (int k = 0; k < reach; k++) {
            double *now = path + $CONTEXT$ + k * $FRAME$, *next = now + $FRAME$;
            double *output = outputs + k * $CONTROLS$;
            if (k > 0 || pass == 0) $NAME$_network(next - $FEATURES$, slopes + k * $UNITS$, output);
            $NAME$_advance(now, output, path, anchor, nudges + k * $CONTROLS$, next);
            if (next[0] > 0.0) last = k;
            if (next[0] > worst) worst = next[0];
        }
        is_better = worst < least;
        for (int i = 0; i < $CONTROLS$; i++) is_better = is_better && isfinite(first[i]);
        if (pass == 0 || is_better) {
            least = worst;
            for (int i = 0; i < $CONTROLS$; i++) control[i] = first[i];
        }
        if (worst <= $TOLERANCE$) return;
        if (patience-- > 0) {
            $CORRECTION$
        } else {
            least = HUGE_VAL;
            reach /= 2;
            patience = $LATER_PATIENCE$;
            for (int i = 0; i < 2 * $DEPTH$ * $CONTROLS$; i++) nudges[i] = 0.0;
        }
    }
}
