//! Markers: an instant announces each data file before it creates it, so that a rollback finds them all.

use crate::Result;
use crate::context::Context;
use crate::env::join;
use crate::format::file_name::FileName;
use crate::timeline::InstantTime;

pub(crate) const MARKER_FOLDER: &str = ".hoodie/.temp";
const SUFFIX: &str = ".marker.";

pub(super) fn marker_path(instant: InstantTime, data_path: &str, is_rewrite: bool) -> String {
    format!("{MARKER_FOLDER}/{instant}/{data_path}{SUFFIX}{}", if is_rewrite { "MERGE" } else { "CREATE" })
}

/// The markers of one instant.
#[derive(Clone)]
pub(crate) struct Markers {
    pub instant: InstantTime,
    /// Each file in the instant's marker folder, with the data files that it announces.
    files: Vec<(String, Vec<String>)>,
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
        let mut files = Vec::new();
        for name in context.env.store.list_deep(&folder).await? {
            let path = join(&folder, &name);
            let is_list = name.strip_prefix("MARKERS").is_some_and(crate::format::instant::is_digits);
            let data_files = if is_list {
                let list = context.env.store.find(&path).await?.unwrap_or_default();
                String::from_utf8_lossy(&list).lines().filter_map(announced).collect()
            } else {
                Vec::from_iter(announced(&name))
            };
            files.push((path, data_files));
        }
        Ok(Self { instant, files })
    }

    /// Relative paths of the announced files, which need not exist.
    pub(crate) fn data_files(&self) -> impl Iterator<Item = &String> {
        self.files.iter().flat_map(|(_, data_files)| data_files)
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
