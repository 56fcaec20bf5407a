//! The numerics that covalue's method crates share.
