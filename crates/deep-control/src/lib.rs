//! Neural networks as controlled systems, trained by adjoints and the maximum principle.
