//! Empty files that outlast the pruning of a history, for the writes that began before a compaction and completed after it.
//!
//! Without its completion time, the log of such a write would pass for one that the compaction has merged (F2).

use std::collections::BTreeMap;

use super::{Action, Instant, InstantTime, Timeline};
use crate::Result;
use crate::context::Context;

const FOLDER: &str = ".hoodie/.drawstring/straddled";

/// The files for those of `archived` that need one. `timeline` still has them.
pub(crate) fn paths(timeline: &Timeline, archived: &[Instant]) -> Vec<String> {
    let straddles = |write: &&Instant| {
        write.action == Action::DeltaCommit
            && timeline.of(Action::Compaction).any(|plan| write.time < plan.time && write.completed_after(plan.time))
    };
    let path = |write: &Instant| Some(format!("{FOLDER}/{}_{}", write.time, write.completion?));
    archived.iter().filter(straddles).filter_map(path).collect()
}

/// By requested time.
pub(crate) async fn completions(context: &Context) -> Result<BTreeMap<InstantTime, InstantTime>> {
    let parse = |name: &str| {
        let (time, completion) = name.split_once('_')?;
        InstantTime::parse(time).zip(InstantTime::parse(completion))
    };
    Ok(context.env.store.list_names(FOLDER).await?.files.iter().filter_map(|file| parse(&file.name)).collect())
}
