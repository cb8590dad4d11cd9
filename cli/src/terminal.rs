//! What goes to stderr: errors, warnings and progress.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use log::{Level, LevelFilter, Log, Metadata, Record};

/// Draws only when stderr is a terminal. Messages go through it so that they do not tear a bar.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

struct Warnings;

impl Log for Warnings {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // Libraries can log URLs and headers, which may hold secrets.
        metadata.level() <= Level::Warn && metadata.target().starts_with("drawstring")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            say("warning", &record.args().to_string());
        }
    }

    fn flush(&self) {}
}

pub fn start_logging(quiet: bool) {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(if quiet { LevelFilter::Off } else { LevelFilter::Warn });
    }
}

/// Prints a labelled message to stderr.
pub fn say(label: &str, message: &str) {
    let lines: Vec<_> = message.split('\n').map(printable).collect();
    // With stderr gone there is nowhere left to complain.
    let _ = BARS.suspend(|| writeln!(io::stderr(), "{label}: {}", lines.join("\n")));
}

/// A bar that counts rows, or a spinner if their number is unknown. It clears itself when dropped.
pub fn progress(activity: &'static str, rows: Option<u64>) -> ProgressBar {
    if log::max_level() == LevelFilter::Off || BARS.is_hidden() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match rows {
        Some(rows) => (ProgressBar::new(rows), "{spinner} {msg} {wide_bar} {human_pos}/{human_len} rows {elapsed}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = BARS.add(bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

/// Shows a spinner until `work` ends.
pub async fn while_showing<T>(activity: &'static str, work: impl Future<Output = T>) -> T {
    let _spinner = progress(activity, None);
    work.await
}

/// Escapes the characters with which stored text could steer a terminal or reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}
