//! The README's Rust, as a test. Each page of the manual is tested by the crate that it describes.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
