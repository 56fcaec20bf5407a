//! The project's commands. Run them as `cargo xtask COMMAND`.

#![allow(clippy::print_stdout, clippy::print_stderr, reason = "this is the command line")]

mod bench;
mod ci;
mod claims;
mod install;
mod reproduce;
mod shell;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Run the papers' claims as experiments, and write a report in target/reproduce
    Reproduce {
        /// Run only the claims of this section (such as 7 or 7.5), or with these words in them
        filter: Option<String>,
    },
    /// Time the solvers with criterion
    Bench {
        /// Compare the Python package with other libraries instead
        #[arg(long)]
        peers: bool,
        /// For criterion, a filter; with --peers, [SUITE ...] [--only REGEX] [--seed N]
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the linters, the tests in both languages, and the claims
    Ci,
    /// Install the last commit in each way that a user would, and run a solve
    Install,
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Reproduce { filter } => reproduce::run(filter.as_deref()),
        Command::Bench { peers, arguments } => bench::run(peers, &arguments),
        Command::Ci => ci::run(),
        Command::Install => install::run(),
    }
}
