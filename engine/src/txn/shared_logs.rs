//! Undoing what Hudi has logged in table version 6, where a log's name does not say who wrote to it.

use std::collections::BTreeSet;

use crate::context::Context;
use crate::env::join;
use crate::format::file_name::{FileKind, FileName};
use crate::format::log::{self, BlockKind};
use crate::timeline::{GroupId, InstantTime};
use crate::{Error, Result};

/// The paths of Hudi's logs of `groups` that the instants at `undone` wrote.
///
/// On HDFS Hudi appends to the logs of others. Such a file can be neither deleted nor kept, and is refused.
pub(crate) async fn written_by(
    context: &Context,
    groups: &BTreeSet<GroupId>,
    undone: &[InstantTime],
) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    let partitions: BTreeSet<_> = groups.iter().map(|(partition, _)| partition).collect();
    // An upgrade leaves them as they are.
    let may_have_any = context.config.has_old_timeline() || context.config.may_share_logs();
    for partition in partitions.into_iter().filter(|_| may_have_any) {
        let is_shared = |name: FileName| {
            matches!(name.kind, FileKind::Log { .. })
                && name.slice.is_none()
                && groups.contains(&(partition.clone(), name.file_id))
        };
        let files = context.env.store.list_names(partition).await?.files.into_iter();
        for path in
            files.filter(|file| FileName::parse(&file.name).is_some_and(is_shared)).map(|it| join(partition, &it.name))
        {
            let Some(bytes) = context.env.store.find(&path).await? else { continue };
            let is_undone = |block: log::Block| {
                block.kind != BlockKind::Command
                    && undone.contains(&InstantTime::of(&block.header.instant_time.unwrap_or_default()))
            };
            let verdicts: BTreeSet<_> = log::scan(bytes).filter_map(|entry| entry.block.ok()).map(is_undone).collect();
            if verdicts.len() > 1 {
                return Err(Error::unsupported(format!(
                    "{path} also has blocks that are to stay, so Hudi must undo this"
                )));
            }
            paths.extend(verdicts.contains(&true).then_some(path));
        }
    }
    Ok(paths)
}
