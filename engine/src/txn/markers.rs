//! Markers: an instant announces each data file before it creates it, so that a rollback finds them all.

use std::collections::BTreeSet;

use crate::Result;
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::{FileName, split_path};
use crate::timeline::{GroupId, InstantTime};

pub(crate) const MARKER_FOLDER: &str = ".hoodie/.temp";
const SUFFIX: &str = ".marker.";

pub(super) fn marker_path(instant: InstantTime, data_path: &str, is_rewrite: bool) -> String {
    format!("{MARKER_FOLDER}/{instant}/{data_path}{SUFFIX}{}", if is_rewrite { "MERGE" } else { "CREATE" })
}

fn appended_group(marker: &str) -> Option<GroupId> {
    let (partition, name) = split_path(marker.trim_start_matches('/').strip_suffix("APPEND")?.strip_suffix(SUFFIX)?);
    Some((partition.to_owned(), FileName::parse(name)?.file_id))
}

/// The markers of one instant.
#[derive(Clone)]
pub(crate) struct Markers {
    pub instant: InstantTime,
    /// Each file in the instant's marker folder, with the data files that it announces.
    files: Vec<(String, Vec<String>)>,
    /// The groups in which Hudi has announced logs of table version 6.
    pub appended: BTreeSet<GroupId>,
}

impl Markers {
    /// Reads both of Hudi's forms: an empty file for each marker, or the `MARKERS<n>` lists of its timeline server.
    pub(crate) async fn read(context: &Context, instant: InstantTime) -> Result<Self> {
        let folder = join(MARKER_FOLDER, &instant);
        // A marker must not talk a rollback into deleting a file of another instant.
        let announced = |marker: &str| {
            let (path, _) = marker.trim_start_matches('/').rsplit_once(SUFFIX)?;
            FileName::in_path(path).filter(|name| name.time == instant).map(|_| path.to_owned())
        };
        let (mut files, mut appended) = (Vec::new(), BTreeSet::new());
        for name in context.env.store.list_deep(&folder).await? {
            let path = join(&folder, &name);
            let is_list = name.strip_prefix("MARKERS").is_some_and(crate::format::instant::is_digits);
            let list = if is_list { context.env.store.find(&path).await?.unwrap_or_default() } else { name.into() };
            let list = String::from_utf8_lossy(&list);
            let markers: Vec<_> = if is_list { list.lines().collect() } else { vec![&list] };
            appended.extend(markers.iter().filter_map(|marker| appended_group(marker)));
            files.push((path, markers.into_iter().filter_map(announced).collect()));
        }
        Ok(Self { instant, files, appended })
    }

    /// Relative paths of the announced files, which need not exist.
    pub(crate) fn data_files(&self) -> impl Iterator<Item = &String> {
        self.files.iter().flat_map(|(_, data_files)| data_files)
    }

    /// Those, and Hudi's logs of table version 6 that only this instant wrote.
    pub(crate) async fn all_files(&self, context: &Context) -> Result<BTreeSet<String>> {
        let logs = super::shared_logs::written_by(context, &self.appended, &[self.instant]).await?;
        Ok(self.data_files().cloned().chain(logs).collect())
    }

    /// Forgets the markers that announce any other file than the chosen ones.
    pub(crate) fn only(mut self, is_chosen: impl Fn(&str) -> bool) -> Self {
        self.files.retain(|(_, data_files)| data_files.iter().all(|path| is_chosen(path)));
        self
    }

    pub(crate) async fn delete(self, context: &Context) -> Result<()> {
        context.delete_all(self.files.into_iter().map(|(path, _)| path)).await?;
        Ok(context.env.store.prune_folder(&join(MARKER_FOLDER, &self.instant)).await?)
    }
}
