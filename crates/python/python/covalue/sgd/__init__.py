"""Predict what stochastic gradient descent will do, and compute the learning rate that does best.

An `Objective` is a mean of losses, and a `Training` is a run of SGD on it, or of the diffusion that
approximates SGD. A training can be simulated, solved exactly on a quadratic, and asked for its best
schedule or feedback. `simulate` runs any SDE, and `ControlledSGD` optimises in your own loop.
"""

from ._controlled import ControlledSGD
from ._feedback import Feedback
from ._objective import Objective, Trajectory
from ._paths import Paths, simulate
from ._training import Estimate, Moments, Sensitivity, Training, Tuned

__all__ = [
    "ControlledSGD",
    "Estimate",
    "Feedback",
    "Moments",
    "Objective",
    "Paths",
    "Sensitivity",
    "Training",
    "Trajectory",
    "Tuned",
    "simulate",
]
