//! Riccati and Hamilton-Jacobi-Bellman equations: linear and nonlinear feedback laws.
