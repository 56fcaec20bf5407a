//! The Rust of the pages that span crates, as tests. Each other page is tested by its own crate.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/conventions.md")]
struct Readme;
