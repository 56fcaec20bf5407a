//! `cargo xtask ci`: every check, with the quick ones first.

use anyhow::Result;

use crate::reproduce;
use crate::shell::{self, command, root};

pub fn run() -> Result<()> {
    let cargo = |arguments| command(env!("CARGO"), arguments);
    shell::run(&mut cargo("fmt --all --check"))?;
    shell::run(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    shell::run(cargo("doc --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    shell::run(&mut cargo("test --locked"))?;
    for narrower in ["avx2", "scalar"] {
        shell::run(cargo("test --locked --quiet --tests").env("COVALUE_SIMD", narrower))?;
    }

    let interpreter = shell::virtual_environment(&root().join("target/venv"))?;
    let python = |arguments| command(&interpreter, arguments);
    let package = root().join("crates/python");
    shell::run(&mut python("-m pip install --quiet ./crates/python[dev]"))?;
    shell::run(&mut python("-m ruff check"))?;
    shell::run(&mut python("-m ruff format --check"))?;
    shell::run(python("-m mypy").current_dir(&package))?;
    shell::run(python("-m pytest --quiet").current_dir(&package))?;

    reproduce::run(None)
}
