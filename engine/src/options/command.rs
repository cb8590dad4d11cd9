//! The commands that messages suggest.

pub(crate) fn alter_line<'a>(location: &str, settings: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let flags = settings.map(|(key, value)| format!(" --set {}", quoted(&format!("{key}={value}"))));
    command_line("alter", location) + &flags.collect::<String>()
}

pub(crate) fn command_line(command: &str, location: &str) -> String {
    format!("drawstring {command} {}", quoted(location))
}

/// One word to a POSIX shell, whatever it holds.
fn quoted(text: &str) -> String {
    match text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/:=.,_-+@".contains(letter)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
