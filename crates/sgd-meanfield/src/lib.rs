//! Stochastic gradient descent as a controlled diffusion.
