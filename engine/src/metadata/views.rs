//! Views from a listing of storage, with what the metadata table adds to that.

use std::collections::BTreeSet;

use futures::future::try_join;

use super::skipping::{indexed_files, indexed_files_in_step};
use crate::Result;
use crate::env::join;
use crate::view::{FileSlice, Listed, Partitions, Snapshot, View, list_storage};

impl Snapshot {
    /// The file groups of the chosen partitions, from a listing of storage.
    #[crate::boxed]
    pub(crate) async fn view<'a>(&'a self, partitions: Partitions<'a>) -> Result<View> {
        let listed = list_storage(&self.context, partitions).await?;
        self.assemble(listed, partitions).await
    }

    /// [`Self::view`], for work that builds on the files. It also has those that only the metadata table still knows,
    /// so that a lost file fails the work, which would otherwise go on without it and erase the last sign of it.
    #[crate::boxed]
    pub(crate) async fn checked_view<'a>(&'a self, partitions: Partitions<'a>) -> Result<View> {
        let (indexed, listed) =
            try_join(indexed_files_in_step(self, partitions), list_storage(&self.context, partitions)).await?;
        let (indexed, is_in_step) = indexed.unwrap_or_default();
        let expected = indexed.iter().flat_map(|(folder, it)| it.files.iter().map(|file| join(folder, &file.name)));
        self.assemble_expecting(listed, expected.collect(), is_in_step, partitions, indexed_files).await
    }

    /// `listed` must have been taken after the snapshot was.
    pub(crate) async fn assemble(&self, listed: Listed, partitions: Partitions<'_>) -> Result<View> {
        self.assemble_expecting(listed, BTreeSet::new(), false, partitions, indexed_files).await
    }

    /// What a query reads, by partition and file id. Fails if one of the files is gone.
    pub(crate) async fn slices(&self, partitions: Partitions<'_>) -> Result<Vec<FileSlice>> {
        let view = self.checked_view(partitions).await?;
        self.readable(view.groups.into_iter().filter_map(|group| group.current).collect()).await
    }
}
