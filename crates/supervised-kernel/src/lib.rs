//! Kernel and parametric regression that tunes itself.
