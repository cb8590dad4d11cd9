//! A child process that speaks JSON Lines: one request on its standard input, then one reply on its standard output.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::trace::VERSION;

const LONGEST_REPLY: u64 = 1 << 20;
/// A JVM may take long to start, however quick its replies are.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// With no member at all, it means "done".
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Reply {
    pub rows: Option<Vec<Value>>,
    pub conflict: Option<String>,
    pub error: Option<String>,
    pub unsupported: Option<String>,
    name: Option<String>,
    capabilities: BTreeSet<String>,
}

struct Process {
    child: Child,
    lines: Receiver<Vec<u8>>,
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        // It gets a moment to end by itself, and is past caring about if that fails.
        _ = self.lines.recv_timeout(Duration::from_secs(2));
        let kill = format!("kill -s KILL -- -{}", self.child.id());
        _ = Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status();
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Process {
    fn start(command: &str) -> Result<Self, String> {
        let mut shell = Command::new("sh");
        // So that all that it starts can be killed with it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut shell, 0);
        let child = shell.args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.map_err(|error| format!("the adapter cannot be started: {error}"))?;
        let mut output = BufReader::new(child.stdout.take().ok_or("the adapter has no output")?);
        let (sender, lines) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while output.by_ref().take(LONGEST_REPLY).read_until(b'\n', &mut line).is_ok_and(|length| length > 0)
                && sender.send(std::mem::take(&mut line)).is_ok()
            {}
        });
        Ok(Self { child, lines })
    }

    fn ask(&mut self, request: &Value, timeout: Duration) -> Result<Reply, String> {
        let input = self.child.stdin.as_mut().ok_or("the adapter has no input")?;
        input.write_all(format!("{request}\n").as_bytes()).map_err(|_| "the adapter has exited")?;
        let line = self.lines.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => format!("the adapter did not answer within {} s", timeout.as_secs()),
            RecvTimeoutError::Disconnected => "the adapter has exited".into(),
        })?;
        let start = || String::from_utf8_lossy(&line).trim_end().chars().take(100).collect::<String>();
        serde_json::from_slice(&line)
            .map_err(|error| format!("the adapter printed {:?}, which is no reply: {error}", start()))
    }
}

/// An implementation under test. After a hang, a crash or garbage its process is replaced by a new one.
pub struct Adapter {
    command: String,
    timeout: Duration,
    process: Option<Process>,
    name: String,
    capabilities: BTreeSet<String>,
}

impl Adapter {
    /// Runs `command` through the shell, and asks what it can do. Each later reply must come within `timeout`.
    ///
    /// # Errors
    /// If it does not introduce itself.
    pub fn start(command: &str, timeout: Duration) -> Result<Self, String> {
        let mut adapter = Self {
            command: command.into(),
            timeout,
            process: None,
            name: String::new(),
            capabilities: BTreeSet::new(),
        };
        adapter.process = Some(adapter.greet()?);
        Ok(adapter)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn capabilities(&self) -> &BTreeSet<String> {
        &self.capabilities
    }

    fn greet(&mut self) -> Result<Process, String> {
        let mut process = Process::start(&self.command)?;
        let hello = process.ask(&json!({"do": "hello", "version": VERSION}), self.timeout.max(START_TIMEOUT))?;
        (self.name, self.capabilities) = (hello.name.ok_or("the adapter's hello has no name")?, hello.capabilities);
        Ok(process)
    }

    pub(super) fn ask(&mut self, request: &Value) -> Result<Reply, String> {
        let mut process = self.process.take().map_or_else(|| self.greet(), Ok)?;
        let reply = process.ask(request, self.timeout)?;
        self.process = Some(process);
        Ok(reply)
    }
}
