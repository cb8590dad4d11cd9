//! Which files a query reads.

use std::sync::Arc;

use futures::{TryStreamExt, future};
use serde::Serialize;

use super::plan::Increment;
use super::query::Scan;
use super::{Read, ReadSchema, SliceReader};
use crate::env::at_once;
use crate::timeline::InstantTime;
use crate::view::FileSlice;
use crate::{Error, Result};

/// The plan of a query, from [`Read::explain`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// What it reads.
    pub read: Extent,
    /// What it would read without its filter.
    pub unfiltered: Extent,
    /// The files that it reads, relative to the table. Row groups in them may still be skipped.
    pub files: Vec<String>,
}

/// The size of some file slices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Extent {
    /// The partitions that they lie in.
    pub partitions: usize,
    /// Their number.
    pub file_groups: usize,
    /// The logs that must be merged.
    pub logs: usize,
    /// The size of all their files.
    pub bytes: u64,
}

impl Extent {
    fn of(slices: &[FileSlice]) -> Self {
        Self {
            partitions: slices.chunk_by(|one, next| one.partition == next.partition).count(),
            file_groups: slices.len(),
            logs: slices.iter().map(|slice| slice.logs.len()).sum(),
            bytes: slices.iter().map(FileSlice::size).sum(),
        }
    }
}

impl Read {
    /// Plans the query, and says what its filter spares it. It reads no rows.
    pub async fn explain(self) -> Result<Explanation> {
        if self.cdc {
            return Err(Error::unsupported("a change query has no one plan, since it plans each commit by itself"));
        }
        let query = self.pin().await?.checked()?;
        let (read, whole) = (query.planned().await?, Self { filter: None, ..query }.planned().await?);
        let files = read.iter().flat_map(FileSlice::files).map(|file| file.path.clone()).collect();
        Ok(Explanation { read: Extent::of(&read), unfiltered: Extent::of(&whole), files })
    }

    #[crate::boxed]
    async fn planned(&self) -> Result<Vec<FileSlice>> {
        let latest = self.snapshot().await?;
        let Some(since) = &self.since else { return Ok(self.plan_scan(&latest).await?.slices) };
        let increment =
            Increment::new(&latest, InstantTime::of(since), self.until.as_deref().map(InstantTime::of)).await?;
        let output = self.output(&ReadSchema::load(&latest).await?.for_queries(), self.filter.as_ref())?;
        Ok(increment.slices(&output).await?.0)
    }

    /// The slices in which a snapshot query finds a row.
    #[crate::boxed]
    pub(crate) async fn slices_with_rows(self) -> Result<Vec<FileSlice>> {
        let query = Self { columns: Some(Vec::new()), ..self }.checked()?;
        let Scan { snapshot, schema, output, slices, .. } = query.plan_scan(&query.snapshot().await?).await?;
        let reader = SliceReader::with_output(&snapshot, Arc::new(schema), output).await?;
        let looks = slices.iter().map(|slice| reader.read(slice).try_any(|rows| future::ready(rows.num_rows() > 0)));
        let context = &snapshot.context;
        let width = context.width(context.env.parallelism(), slices.iter().map(FileSlice::size));
        let verdicts = at_once(width, looks.collect()).await?;
        Ok(slices.into_iter().zip(verdicts).filter_map(|(slice, has_rows)| has_rows.then_some(slice)).collect())
    }
}
