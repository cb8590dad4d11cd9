//! Runs `drawstring conform` in a scratch folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use drawstring_oracle::conform::trace::{Class, Trace};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_drawstring");

/// A file of the repository.
pub fn source(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).expect(path)
}

/// The traces of version 2.
pub fn typed_text() -> String {
    source("spec-traces/typed.jsonl")
}

pub fn corpus_text() -> String {
    Class::ALL.map(|class| source(&format!("spec-traces/{}.jsonl", class.name()))).concat()
}

pub fn corpus() -> Vec<Trace> {
    Trace::parse_all(&corpus_text()).unwrap()
}

pub struct Scratch(TempDir);

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        // A commit waits for its disk, and these tests make thousands.
        Self(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn load(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn run<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Ran {
        let mut command = Command::new(BINARY);
        command.current_dir(self.0.path()).env("TMPDIR", self.0.path()).env("DRAWSTRING", BINARY);
        let output = command.args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// `line` is split at spaces.
    pub fn conform(&self, adapter: &str, line: &str) -> Ran {
        self.run(["conform", "--adapter", adapter].into_iter().chain(line.split_whitespace()))
    }

    pub fn outcomes(&self, adapter: &str, line: &str) -> Vec<Value> {
        let ran = self.conform(adapter, &format!("{line} --json"));
        let results: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
        results[0]["outcomes"].as_array().unwrap().clone()
    }

    /// An adapter that reads snapshots, and runs the shell command `on_read` for each.
    pub fn reader(&self, name: &str, on_read: &str) -> &'static str {
        self.adapter(name, &["copy_on_write", "snapshot"], on_read)
    }

    pub fn adapter(&self, name: &str, capabilities: &[&str], on_request: &str) -> &'static str {
        let hello = serde_json::json!({"name": name, "capabilities": capabilities});
        self.save("hello.json", &format!("{hello}\n"));
        self.save(
            "reader.sh",
            &format!("read -r request\ncat hello.json\nwhile read -r request; do\n{on_request}\ndone\n"),
        );
        "sh reader.sh"
    }
}

/// The command of Drawstring's adapter.
pub fn own_adapter(flags: &str) -> String {
    format!("\"$DRAWSTRING\" conform adapter {flags}")
}
