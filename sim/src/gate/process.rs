//! An adapter's process, with all that it starts, as a group that can be frozen and killed.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;

use serde_json::Value;

use super::Event;
use super::endpoint::KEY;

const LONGEST_REPLY: u64 = 1 << 20;

pub(super) struct Process(Child);

impl Process {
    /// Its environment names the gate, and nothing else of AWS's.
    pub fn start(command: &str, port: u16, events: Sender<Event>) -> std::io::Result<Self> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).process_group(0);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AWS_")) {
            shell.env_remove(name);
        }
        shell.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}")).env("AWS_REGION", "us-east-1");
        shell.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", KEY), ("AWS_EC2_METADATA_DISABLED", "true")]);
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (id, mut output) = (child.id(), BufReader::new(child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?));
        std::thread::spawn(move || {
            let mut line = Vec::new();
            while output.by_ref().take(LONGEST_REPLY).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                _ = events.send(Event::Line(id, Some(std::mem::take(&mut line))));
            }
            _ = events.send(Event::Line(id, None));
        });
        Ok(Self(child))
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// If the process has exited, the end of its output tells.
    pub fn send(&mut self, request: &Value) {
        self.0.stdin.iter_mut().for_each(|input| _ = input.write_all(format!("{request}\n").as_bytes()));
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} -- -{}", self.id());
        _ = Command::new("sh").args(["-c", &kill]).stderr(Stdio::null()).status();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal("KILL");
        _ = self.0.wait();
    }
}
