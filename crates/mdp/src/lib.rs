//! Markov decision processes: exact solution with error bounds, approximation and learning.
