//! The project's commands. Run them as `cargo xtask COMMAND`.

#![allow(clippy::print_stderr, reason = "this is the command line")]

mod bench;
mod ci;
mod claims;
mod install;
mod notices;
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
    Bench(bench::Options),
    /// Run the linters, the tests in both languages, and the claims
    Ci,
    /// Install the last commit in each way that a user would, and run a solve
    Install,
    /// Write the licences of the wheel's dependencies in crates/python/NOTICES
    Notices,
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Reproduce { filter } => reproduce::run(filter.as_deref()),
        Command::Bench(options) => bench::run(options),
        Command::Ci => ci::run(),
        Command::Install => install::run(),
        Command::Notices => notices::write(),
    }
}
