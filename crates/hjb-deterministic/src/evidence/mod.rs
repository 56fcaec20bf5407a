//! The closed-loop simulator, and the report that judges every method alike.

pub mod paths;
pub mod report;
pub mod simulate;
pub mod starts;
