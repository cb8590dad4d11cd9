//! Flink's offline compactor commits without the metadata table by default, and leaves that table in force.

use std::collections::BTreeSet;

use super::build::suspend;
use super::commit::locked_reader;
use crate::Result;
use crate::env::join;
use crate::locked::Locked;
use crate::metadata::Opening;
use crate::metadata::catalog::FILES;
use crate::timeline::{Action, Instant};

/// Removes the metadata table of version 6, for the next commit to build, if it lacks a stored file of Hudi's. Says
/// whether it did. Queries do not ask it while that file's commit is active, so this must come before archival.
pub(super) async fn remove_if_bypassed(locked: &mut Locked, opening: &Opening) -> Result<bool> {
    let context = locked.context.clone();
    let mut commits: Vec<_> = locked.timeline.commits().filter(|commit| commit.lacks_completion_time()).collect();
    if commits.is_empty() || !opening.catalog.has(FILES) {
        return Ok(false);
    }
    let reader = locked_reader(locked, opening.clone()).await?;
    commits
        .retain(|commit| !reader.timeline().find(commit.time, Action::DeltaCommit).is_some_and(Instant::is_completed));
    let metadata = context.commit_metadata_of(&commits).await?;
    let stats = || metadata.iter().flat_map(|commit| commit.write_stats());
    let mut unlisted: BTreeSet<String> = stats().map(|stat| stat.path.clone()).collect();
    for (partition, listed) in reader.files(&stats().map(|stat| stat.partition_path.clone()).collect()).await? {
        listed.files.iter().for_each(|file| _ = unlisted.remove(&join(&partition, &file.name)));
    }
    let Some(path) = context.stored_among::<Vec<_>>(unlisted).await?.pop() else { return Ok(false) };
    log::warn!("the metadata table lacks {path}, which another engine has committed, and is built anew");
    suspend(locked).await?;
    locked.apply("that the metadata table was removed").await.map(|()| true)
}
