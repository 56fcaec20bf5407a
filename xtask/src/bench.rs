//! `cargo xtask bench`: the criterion suite, or the comparison with other libraries.

use anyhow::Result;

use crate::shell::{self, command};

pub fn run(peers: bool, arguments: &[String]) -> Result<()> {
    if !peers {
        return shell::run(
            command(env!("CARGO"), "bench --package benches --benches --").args(arguments),
        );
    }
    let python = shell::virtual_environment(&shell::root().join("target/peers"))?;
    let install =
        "-m pip install --quiet --requirement benches/peers/requirements.txt ./crates/python";
    shell::run(&mut command(&python, install))?;
    let mut score = command(&python, "benches/peers/score.py");
    // Either variable would hold the peers' BLAS to slower kernels.
    shell::run(score.args(arguments).env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE"))
}
