//! The names and the compilers that exported C accepts.

use std::process::Command;

use core_linalg::trace::{Function, c};

fn cc(flags: &str, source: &str) -> std::process::Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f.c"), source).unwrap();
    Command::new("cc").args(flags.split(' ')).arg("f.c").current_dir(&folder).output().unwrap()
}

fn compiles(flags: &str, source: &str) -> bool {
    cc(&format!("-fsyntax-only {flags}"), source).status.success()
}

#[test]
fn no_word_of_the_headers_is_accepted_unless_it_compiles() {
    let headers = cc("-std=c99 -E -dD -P", &c::source(&[""])).stdout;
    let headers = String::from_utf8(headers).unwrap();
    let words = headers.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let others = ["law", "log_law", "M_act", "r", "out", "abs", "printf", "free"];
    let mut names: Vec<_> =
        words.chain(others).filter(|name| c::check_name(name).is_ok()).collect();
    names.retain(|name| !name.starts_with("covalue"));
    names.sort_unstable();
    names.dedup();
    assert!(names.contains(&"log_law") && names.contains(&"M_act"));
    let declare = |name: &&str| format!("int {name}(const double *, double *);");
    let source = c::source(&names.iter().map(declare).collect::<Vec<_>>());
    let outcome = cc("-std=c99 -Werror -fsyntax-only", &source);
    assert!(outcome.status.success(), "{}", String::from_utf8_lossy(&outcome.stderr));
}

#[test]
fn inexact_arithmetic_does_not_compile() {
    let f = Function::trace([1], |[x]| [x[0].max(0.1)]).unwrap();
    let source = c::source(&["f", "g"].map(|name| f.to_c(name).unwrap()));
    assert_eq!(source.matches("<math.h>").count(), 1);
    assert!(compiles("-O3", &source));
    for flags in ["-ffast-math", "-ffinite-math-only", "-U__DBL_MANT_DIG__ -D__DBL_MANT_DIG__=24"] {
        assert!(!compiles(flags, &source), "{flags}");
    }
}
