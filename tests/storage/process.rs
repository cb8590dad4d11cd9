//! Real processes to kill and pause: the test binary, run again with a job in its environment.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use serde::Serialize;
use serde::de::DeserializeOwned;

const JOB: &str = "DRAWSTRING_TEST_JOB";

/// Sets a process's own lines apart from the test harness's.
const SAYS: &str = "says: ";

/// The job of this process, if a test started it.
pub fn job<T: DeserializeOwned>() -> Option<T> {
    std::env::var(JOB).ok().map(|job| serde_json::from_str(&job).unwrap())
}

pub fn say(line: &str) {
    println!("{SAYS}{line}");
}

/// Is killed when dropped.
pub struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    /// `test` must look for a [`job`] before anything else.
    pub fn start(test: &str, job: &impl Serialize, variables: &[(&str, &str)]) -> Self {
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact", "--nocapture", "--include-ignored"])
            .env(JOB, serde_json::to_string(job).unwrap())
            .envs(variables.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The next thing that the process [says](say).
    pub fn hear(&mut self) -> String {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(SAYS)?.1.to_owned())).expect("the process ended without a word")
    }

    pub fn tell_to_go_on(&mut self) {
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
    }

    pub fn pause(&self) {
        self.signal("STOP");
    }

    pub fn resume(&self) {
        self.signal("CONT");
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    fn signal(&self, name: &str) {
        let command = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
