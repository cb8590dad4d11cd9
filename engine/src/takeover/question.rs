//! What is unknown about a table, and the command that settles it.

use crate::context::Context;
use crate::options::alter_line;
use crate::{Error, Result};

/// By default nothing is in question.
#[derive(Clone, Debug, Default)]
pub(crate) struct Question {
    reasons: Vec<String>,
    /// A value in capitals that is no value of the option, such as `ZONE`, is the user's to fill in.
    settings: Vec<(&'static str, String)>,
}

impl Question {
    pub(crate) fn new<V: ToString>(
        reason: impl ToString,
        settings: impl IntoIterator<Item = (&'static str, V)>,
    ) -> Self {
        let settings = settings.into_iter().map(|(key, value)| (key, value.to_string())).collect();
        Self { reasons: vec![reason.to_string()], settings }
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.reasons.extend(other.reasons);
        self.settings.extend(other.settings);
        self
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.reasons.is_empty()
    }

    pub(crate) fn settled(&self, context: &Context) -> Result<()> {
        if self.is_open() { Err(self.refusal(context)) } else { Ok(()) }
    }

    pub(crate) fn refusal(&self, context: &Context) -> Error {
        let settings = self.settings.iter().map(|(key, value)| (*key, value.as_str()));
        let line = alter_line(context.env.store.location(), settings);
        Error::invalid(format!("{}. To settle it, run:\n  {line}", self.reasons.join("; and ")))
    }
}
