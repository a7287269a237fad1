//! Checks what each file of `src/` may import, by reading the paths in its text.

use std::fs;
use std::path::Path;

/// From low to high. A module imports only from the ranks below its own.
const RANKS: &[&[&str]] = &[
    &["record"],
    &["support", "observe", "http"],
    &["exchange"],
    &["diagnose", "tap"],
    &["metrics"],
    &["sink", "tokens", "proxy", "capture"],
    &["app"],
    &["tools"],
    &["cli"],
];
/// These modules do no IO and read no clock, so that their tests can make up both.
const PURE: &[&str] = &["record", "observe", "exchange", "diagnose", "tap"];
/// A path with one of these in it, such as `std::fs` or `Instant::now`, is not for a pure module.
const IMPURE: &[&str] =
    &["fs", "net", "now", "tokio", "tokio_util", "hyper", "hyper_util", "h2", "tokenizers", "prometheus_client"];

fn rank(module: &str) -> Option<usize> {
    RANKS.iter().position(|modules| modules.contains(&module))
}

/// A file's code without its comments and unit tests, and with `crate::` for any `super::` that reaches the root.
fn code(file: &str, text: &str) -> String {
    let before_tests = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let lines: Vec<&str> = before_tests.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let depth = file.trim_end_matches("/mod.rs").split('/').count();
    lines.join("\n").replace(&"super::".repeat(depth), "crate::")
}

/// The rules that a file breaks. `file` is its path under `src/`.
fn violations(file: &str, text: &str) -> Vec<String> {
    let module = file.split(['/', '.']).next().unwrap();
    let Some(own_rank) = rank(module) else {
        return vec![format!("{module} has no rank")];
    };
    let is_pure = PURE.contains(&module);
    let code = code(file, text);
    let paths = code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').filter(|word| word.contains("::"));

    let mut found = Vec::new();
    for path in paths {
        let names: Vec<&str> = path.split("::").collect();
        if let ["crate", imported, ..] = names[..] {
            // `crate::{a, b}` names no module here, so it is refused too.
            let is_lower = rank(imported).is_some_and(|rank| rank < own_rank);
            if imported != module && !is_lower {
                found.push(format!("{file} imports {path}, which is not of a lower rank"));
            }
            // If `sim` wrote its events with the code that reads them, one mistake could sit on both sides of a test.
            if imported == "observe" && file.starts_with("tools/sim") {
                found.push(format!("{file} imports {path}, which reads what it writes"));
            }
        }
        // `core` has no IO, and its `net` holds only addresses.
        if is_pure && names[0] != "core" && names.iter().any(|name| IMPURE.contains(name)) {
            found.push(format!("{file} must be pure, but names {path}"));
        }
    }
    if is_pure && code.contains(".elapsed()") {
        found.push(format!("{file} must be pure, but calls elapsed"));
    }
    found
}

#[test]
fn the_sources_keep_to_the_ranks_and_the_core_is_pure() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut unread, mut files_read, mut found) = (vec![root.clone()], 0, Vec::new());
    while let Some(path) = unread.pop() {
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap();
        if path.is_dir() {
            unread.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if file.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&file) {
            found.extend(violations(file, &fs::read_to_string(&path).unwrap()));
            files_read += 1;
        }
    }
    assert!(files_read > RANKS.len(), "the sources were not found");
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn each_kind_of_violation_is_found() {
    for (file, text, complaint) in [
        ("extra.rs", "", "has no rank"),
        ("app/mod.rs", "fn start() { print!(\"{}\", crate::tools::run()); }", "not of a lower rank"),
        ("proxy/relay.rs", "use crate::sink::Log;", "not of a lower rank"),
        ("proxy/relay.rs", "use crate::{record, sink};", "not of a lower rank"),
        ("proxy/relay.rs", "use super::super::sink::Log;", "not of a lower rank"),
        ("proxy/mod.rs", "pub use super::sink::Log;", "not of a lower rank"),
        ("tools/sim/wire.rs", "use crate::observe::Api;", "reads what it writes"),
        ("diagnose/mod.rs", "fn f() { Instant::now(); }", "must be pure"),
        ("exchange/mod.rs", "fn f(at: Instant) { at.elapsed(); }", "must be pure"),
        ("observe/mod.rs", "use std::{fmt, fs}; fn f() { fs::read(\"a\"); }", "must be pure"),
        ("record/mod.rs", "fn f(headers: hyper::HeaderMap) {}", "must be pure"),
    ] {
        let found = violations(file, text);
        assert!(matches!(&found[..], [only] if only.contains(complaint)), "{text} in {file} gave {found:?}");
    }
}

#[test]
fn lower_ranks_comments_and_unit_tests_are_allowed() {
    let text = "use crate::record::Record;\nuse crate::exchange::Sink;\nuse super::Open;\n/// See [`crate::app`].\n\
        #[cfg(test)]\nmod tests {\n    use crate::tools::sim;\n    use tokio::spawn;\n}";
    assert_eq!(violations("exchange/ledger.rs", text), [""; 0]);
}
