//! Empty files that outlast the pruning of a history, each named after an archived commit and its completion.
//!
//! The first commit of a history has one, since nothing else need show that the history was deleted whole. So has a
//! write that completed after a later commit began: no other sign of it shows that it reaches past its own file.

use super::{Instant, InstantTime};
use crate::Result;
use crate::context::Context;
use crate::env::join;

const FOLDER: &str = ".hoodie/.drawstring/archived";

#[derive(Clone, Copy)]
pub(crate) struct Landmark {
    pub time: InstantTime,
    /// Absent for the first commit of a history.
    pub completion: Option<InstantTime>,
}

impl Landmark {
    pub(crate) fn beginning(first: &Instant) -> Self {
        Self { time: first.time, completion: None }
    }

    pub(crate) fn overlapping(write: &Instant) -> Self {
        Self { time: write.time, completion: write.completion }
    }

    pub(crate) fn path(self) -> String {
        let completion = self.completion.map(|time| format!("_{time}")).unwrap_or_default();
        join(FOLDER, &format!("{}{completion}", self.time))
    }

    pub(crate) async fn all(context: &Context) -> Result<Vec<Self>> {
        let parse = |name: &str| {
            let mut times = name.splitn(2, '_').map(InstantTime::parse);
            Some(Self { time: times.next()??, completion: times.next().flatten() })
        };
        Ok(context.env.store.list_names(FOLDER).await?.files.iter().filter_map(|file| parse(&file.name)).collect())
    }
}
