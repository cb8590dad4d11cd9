//! Old files whose commits the history lacks, since it was pruned or Hudi archived them in table version 6.
//!
//! Hudi takes every such file for committed, and so do we, unless something shows that it is not this table's.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::BoxFuture;

use super::assemble::Found;
use super::{Listed, Partitions, Snapshot, Source, Undone, inside_other_tables};
use crate::format::file_name::split_path;
use crate::timeline::InstantTime;
use crate::{Error, Result};

/// Gives the committed files by the metadata table, if there is one. That is a table too, and is read through this module.
pub(crate) type FileIndex = for<'a> fn(&'a Snapshot, Partitions<'a>) -> BoxFuture<'a, Result<Option<Listed>>>;

impl Snapshot {
    /// The paths, among those of `files` with one of `times`, that count as committed.
    pub(super) async fn adopt(
        &self,
        files: &BTreeMap<String, Found>,
        times: &BTreeSet<InstantTime>,
        namesakes: &[BTreeSet<&str>],
        foreign: &BTreeSet<String>,
        index: FileIndex,
    ) -> Result<BTreeSet<String>> {
        let old = files.iter().filter(|(_, file)| file.in_partition && times.contains(&file.name.time));
        let (vouched, mut doubtful): (Vec<_>, Vec<_>) = old.partition(|(_, file)| file.is_vouched_for);
        let mut adopted: BTreeSet<_> = vouched.into_iter().map(|(path, _)| path.clone()).collect();
        if doubtful.is_empty() {
            return Ok(adopted);
        }
        let context = &self.context;
        context.env.mark("file-of-unknown-commit");
        let folders = doubtful.iter().map(|(path, _)| split_path(path).0.to_owned()).collect();
        if let Some(indexed) = index(self, Partitions::These(&folders)).await? {
            let paths =
                indexed.iter().flat_map(|(folder, it)| it.files.iter().map(move |file| (&**folder, &*file.name)));
            let indexed: BTreeSet<_> = paths.collect();
            doubtful.retain(|(path, _)| indexed.contains(&split_path(path)));
        } else {
            let times = doubtful.iter().map(|(_, file)| file.name.time).collect();
            let dead = Undone::ever(context, &self.loaded, &times)
                .await?
                .never_completed(context, &self.loaded, &times)
                .await?;
            let mut foreign = foreign.clone();
            foreign.extend(inside_other_tables(context, &folders).await?.into_keys());
            doubtful.retain(|(path, file)| {
                !dead.contains(&file.name.time) && file.source != Source::Link && !foreign.contains(split_path(path).0)
            });
        }
        adopted.extend(doubtful.into_iter().map(|(path, _)| path.clone()));
        match namesakes.iter().find(|paths| paths.iter().filter(|path| adopted.contains(**path)).count() > 1) {
            Some(paths) => Err(Error::damaged(format!(
                "one of {} is a copy, and the history no longer tells which; move the copy out of the table's folder",
                Vec::from_iter(paths.iter().copied()).join(" and ")
            ))),
            None => Ok(adopted),
        }
    }
}
