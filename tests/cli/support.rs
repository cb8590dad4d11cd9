//! Runs the binary in a scratch folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch(TempDir);

pub struct Ran(pub Output);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_drawstring"));
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran(self.command(line).output().unwrap())
    }

    /// As `run`, with further arguments that have spaces.
    pub fn run_with(&self, line: &str, more: &[&str]) -> Ran {
        Ran(self.command(line).args(more).output().unwrap())
    }

    /// Runs a command with `input` on its stdin.
    pub fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.command(line).stdin(Stdio::piped()).spawn().unwrap();
        // A command that refuses its arguments leaves without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        Ran(child.wait_with_output().unwrap())
    }

    /// Writes CSV rows, given with spaces for line ends, by `drawstring write ARGUMENTS`.
    pub fn put(&self, arguments: &str, rows: &str) -> Ran {
        self.feed(&format!("write {arguments} -"), rows.replace(' ', "\n") + "\n")
    }

    /// The rows of `drawstring read ARGUMENTS` as sorted CSV, with spaces for line ends and no header.
    pub fn csv(&self, arguments: &str) -> String {
        let text = self.run(&format!("read {arguments} --format csv")).text();
        let mut lines: Vec<_> = text.lines().skip(1).collect();
        lines.sort_unstable();
        lines.join(" ")
    }

    /// The files below a folder, outside any `.hoodie`, and relative to it. Links are not followed.
    pub fn data_files(&self, folder: &str) -> BTreeSet<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_name() != ".hoodie").flat_map(|entry| {
            let name = entry.file_name().into_string().unwrap();
            match entry.file_type().unwrap().is_dir() {
                true => self.data_files(&format!("{folder}/{name}")).iter().map(|it| format!("{name}/{it}")).collect(),
                false => vec![name],
            }
        });
        files.collect()
    }

    /// Copies the files that are directly in a folder.
    pub fn copy_files(&self, from: &str, to: &str) {
        for entry in fs::read_dir(self.path(from)).unwrap().map(Result::unwrap).filter(|it| it.path().is_file()) {
            self.save(&format!("{to}/{}", entry.file_name().display()), fs::read(entry.path()).unwrap());
        }
    }

    /// The rows of `drawstring read ARGUMENTS`, by id.
    pub fn rows(&self, arguments: &str) -> Value {
        let text = self.run(&format!("read {arguments} --format jsonl")).text();
        let mut rows: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        rows.sort_by_key(|row| (row["id"].as_i64(), row.to_string()));
        rows.into()
    }

    pub fn report(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    /// Each instant of a table, as `action state`.
    pub fn timeline(&self, table: &str) -> Vec<String> {
        let instants = self.report(&format!("timeline {table}"));
        let describe = |it: &Value| format!("{} {}", it["action"].as_str().unwrap(), it["state"].as_str().unwrap());
        instants.as_array().unwrap().iter().map(describe).collect()
    }
}

impl Ran {
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        assert!(self.0.status.success(), "{}: {}", self.0.status, self.stderr());
        self
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8(self.succeeds().0.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The arguments of the one `drawstring` command that stderr advises.
    #[track_caller]
    pub fn advice(&self) -> String {
        let stderr = self.stderr();
        let lines: Vec<_> = stderr.lines().filter_map(|line| line.strip_prefix("  drawstring ")).collect();
        assert_eq!(lines.len(), 1, "{stderr}");
        lines[0].to_owned()
    }

    /// Checks the exit status, and that stderr holds each of `parts`.
    #[track_caller]
    pub fn ends(&self, status: i32, parts: &[&str]) {
        let stderr = self.stderr();
        assert_eq!(self.0.status.code(), Some(status), "{stderr}");
        for part in parts {
            assert!(stderr.contains(part), "{part:?} is not in: {stderr}");
        }
    }
}

/// One member of each object in an array.
pub fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
