//! `cargo xtask bench`: the criterion suite, or one of the two that time the Python package.

use anyhow::Result;

use crate::shell::{self, command};

#[derive(clap::Args)]
pub struct Options {
    /// Compare the Python package with other libraries instead
    #[arg(long, conflicts_with = "growth")]
    peers: bool,
    /// Measure how the Python package's time and memory grow with size instead
    #[arg(long)]
    growth: bool,
    /// For criterion, a filter. Otherwise [SUITE ...] [--only REGEX], and with --peers also
    /// [--wide] [--seed N]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(Options { peers, growth, arguments }: Options) -> Result<()> {
    if !peers && !growth {
        return shell::run(
            command(env!("CARGO"), "bench --package benches --benches --").args(arguments),
        );
    }
    let python = shell::virtual_environment(&shell::root().join("target/peers"))?;
    let install =
        "-m pip install --quiet --requirement benches/peers/requirements.txt ./crates/python";
    shell::run(&mut command(&python, install))?;
    let script = if peers { "benches/peers/score.py" } else { "benches/growth/run.py" };
    let mut timing = command(&python, script);
    // Either variable would hold the peers' BLAS to slower kernels.
    shell::run(
        timing.args(arguments).env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE"),
    )
}
