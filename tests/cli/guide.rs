//! The guide's commands print what its pages show.

use std::path::Path;
use std::process::Command;

use regex_lite::Regex;

use crate::support::Scratch;

/// The lines of a page's `console` blocks.
fn transcript(page: &str) -> String {
    page.split("```console\n").skip(1).filter_map(|block| block.split("```").next()).collect()
}

/// A script that echoes each command of `transcript` and runs it.
fn script(transcript: &str) -> String {
    let commands = Regex::new(r"(?m)^\$ ((?:.*\\\n)*.*)").unwrap();
    let step = |found: regex_lite::Captures| format!("cat <<'END'\n{}\nEND\n{}\n", &found[0], &found[1]);
    commands.captures_iter(transcript).map(step).collect()
}

fn without_what_varies(text: &str) -> String {
    let varying = Regex::new(r"\d{17}|[0-9a-f]{8}-[0-9a-f-]{27}[-_0-9]*|[\d.]+ K?i?B").unwrap();
    varying.replace_all(text, "…").into_owned()
}

#[test]
fn every_page_shows_what_its_commands_print() {
    let folder = Path::new(env!("CARGO_BIN_EXE_drawstring")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/guide")).unwrap() {
        let (page, scratch) = (page.unwrap().path(), Scratch::new());
        let shown = transcript(&std::fs::read_to_string(&page).unwrap());
        assert!(shown.contains("$ drawstring"), "{} has no command", page.display());
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1\n{}", script(&shown))]).current_dir(scratch.path(""));
        let printed = String::from_utf8(shell.env("PATH", &path).env("LC_ALL", "C").output().unwrap().stdout).unwrap();
        assert_eq!(without_what_varies(&printed), without_what_varies(&shown), "{}:\n{printed}", page.display());
    }
}
