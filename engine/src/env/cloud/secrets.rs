//! Keeping credentials out of error messages. Every message from a client or a server passes through here.

use std::sync::Arc;

const HIDDEN: &str = "[hidden]";

/// Shorter values, such as `true`, would match by chance.
const SHORTEST_SECRET: usize = 6;
const LONGEST_MESSAGE: usize = 1000;

/// The secret values of a configuration, longest first.
#[derive(Clone)]
pub(in crate::env) struct Secrets(Arc<[String]>);

impl Secrets {
    /// `settings` are the client's own names for its settings, with their values.
    pub fn among<'a>(settings: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in settings.filter(|(name, value)| is_secret(name, value)) {
            secrets.push(value.to_owned());
            if name.contains("sas") {
                let signature = value.split(['?', '&']).find_map(|pair| pair.strip_prefix("sig="));
                secrets.extend(signature.map(str::to_owned));
                let decoded = url::form_urlencoded::parse(value.trim_start_matches('?').as_bytes());
                secrets.extend(decoded.filter(|(name, _)| name == "sig").map(|(_, value)| value.into_owned()));
            }
        }
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_unstable_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets.into())
    }

    pub fn hide(&self, message: &str) -> String {
        let message = self.0.iter().fold(without_echo(message), |message, secret| message.replace(secret, HIDDEN));
        let words: Vec<_> = message.split_whitespace().map(without_url_secrets).collect();
        words.join(" ").chars().take(LONGEST_MESSAGE).collect()
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let is_named_so = ["key", "secret", "token"].iter().any(|word| name.contains(word)) && !name.ends_with("_file");
    // Google's key is a JSON document, easily given where the path to one belongs.
    is_named_so || value.starts_with('{')
}

/// A refusal can quote the request, with a session token that was fetched at run time. Keep its code and summary.
fn without_echo(message: &str) -> String {
    let Some(start) = message.find("<?xml").or_else(|| message.find("<Error")) else {
        return message.split("The Canonical String").next().unwrap_or_default().to_owned();
    };
    let (before, document) = message.split_at(start);
    let element = |name: &str| document.split_once(&format!("<{name}>"))?.1.split('<').next();
    format!("{before}{}: {}", element("Code").unwrap_or("error"), element("Message").unwrap_or_default())
}

fn without_url_secrets(word: &str) -> String {
    let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
    let rest = rest.split('?').next().unwrap_or_default();
    match rest.rsplit_once('@') {
        Some((user, host)) if user.contains(':') && !user.contains('/') => format!("{scheme}://{HIDDEN}@{host}"),
        _ => format!("{scheme}://{rest}"),
    }
}
