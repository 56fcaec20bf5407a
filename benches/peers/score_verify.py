"""Models of the kinds that model checkers solve, beside Storm's quickest sound method.

They are written here in PRISM's language, and Storm builds them, which is free for both sides.
covalue is timed from arrays to the answer.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import stormpy as st
from harness import at_most, best_time, faster

import covalue as cv

# A sender with a choice of two channels, and a limit on the retries of each packet.
RETRIES = """mdp
module sender
  sent : [0..3000]; tries : [0..12];
  [] sent < 3000 & tries < 12 -> 0.9 : (sent'=sent+1) & (tries'=0) + 0.1 : (tries'=tries+1);
  [] sent < 3000 & tries < 11 -> 0.97 : (sent'=sent+1) & (tries'=0) + 0.03 : (tries'=tries+2);
  [] sent = 3000 | tries = 12 -> true;
endmodule
label "goal" = tries = 12;
"""

# Three workers, in any order, each flip a coin and then move a shared counter by it.
COINS = """mdp
global counter : [0..60] init 30;
module a
  x : [0..2];
  [] x = 0 -> 0.5 : (x'=1) + 0.5 : (x'=2);
  [] x = 1 & counter > 0 -> (x'=0) & (counter'=counter-1);
  [] x = 2 & counter < 60 -> (x'=0) & (counter'=counter+1);
endmodule
module b = a [x=y] endmodule
module c = a [x=z] endmodule
rewards true : 1; endrewards
label "goal" = counter = 0 | counter = 60;
"""

# Two stations back off for random times, which grow after each collision.
BACKOFF = """mdp
module stations
  round : [0..40]; p : [0..40]; q : [0..40]; drawing : [0..2] init 2; done : bool;
  [] drawing = 2 -> 0.5 : (p'=round) & (drawing'=1) + 0.5 : (p'=0) & (drawing'=1);
  [] drawing = 1 -> 0.5 : (q'=round) & (drawing'=0) + 0.5 : (q'=0) & (drawing'=0);
  [] drawing = 0 & p > 0 -> (p'=p-1);
  [] drawing = 0 & q > 0 -> (q'=q-1);
  [] drawing = 0 & p + q = 0 & !done -> 0.2 : (done'=true)
    + 0.8 : (round'=min(round+1,40)) & (drawing'=2);
  [] done -> true;
endmodule
rewards true : 1; endrewards
label "goal" = done;
"""


def arrays(model):
    matrix = model.transition_matrix
    lengths = [len(matrix.get_row(row)) for row in range(matrix.nr_rows)]
    following, chances = zip(*((entry.column, entry.value) for entry in matrix), strict=True)
    first = np.array([matrix.get_row_group_start(state) for state in range(model.nr_states)])
    states = np.arange(first.size).repeat(np.diff(first, append=matrix.nr_rows))
    P = sp.csr_matrix((chances, following, np.cumsum([0, *lengths])), (states.size, first.size))
    return P, states, np.arange(states.size) - first[states]


def race(text, operator):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.prism")).write_text(text)
        program = st.parse_prism_program(str(path), prism_compatibility=True)
    queries = st.parse_properties(f'{operator}=? [F "goal"]', program)
    model = st.build_model(program, queries)
    marked = st.model_checking(model, queries[0].get_raw_formula().subformula.subformula)
    goal, start = np.array(list(marked.get_truth_values_vector()), int), model.initial_states[0]
    pairs, is_least = arrays(model), operator.endswith("min")
    steps = {"costs" if is_least else "rewards": np.ones(pairs[1].size)}

    def ours():
        if operator.startswith("R"):
            return cv.mdp.Model.from_pairs(*pairs, **steps, terminal=goal).solve(1)
        objective = "minimize" if is_least else "maximize"
        return cv.mdp.Model.from_pairs(*pairs).reach(goal, objective=objective)

    def storm(method):
        environment = st.environments.sound()
        environment.solver().min_max().method = getattr(st.environments.MinMaxMethod, method)
        return st.model_checking(model, queries[0], environment=environment).get_value(start)

    seconds, found = best_time(ours, 0.3)
    methods = ("OPTIMISTIC_VALUE_ITERATION", "TOPOLOGICAL")
    peers = {f"Storm, {name.lower()}": best_time(partial(storm, name), 0.3) for name in methods}
    expected = peers["Storm, topological"][1]
    yield at_most("relative disagreement", abs(found.values[start] / expected - 1), 2e-6)
    yield faster(seconds, {name: peer[0] for name, peer in peers.items()}, 2)


def cases(seed):
    yield "verify retries", partial(race, RETRIES, "Pmin")
    yield "verify shared coin", partial(race, COINS, "Rmax")
    yield "verify backoff", partial(race, BACKOFF, "Rmin")
