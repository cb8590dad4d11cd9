//! A query as tasks for other processes, one for each file group.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::{BatchStream, Read};
use crate::context::Context;
use crate::timeline::GroupId;
use crate::wire::WireSnapshot;
use crate::{Error, Filter, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadTask {
    /// The size of the files that it reads.
    pub bytes: u64,
    snapshot: WireSnapshot,
    group: GroupId,
    as_of: Option<String>,
    read_optimized: bool,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    with_meta_columns: bool,
}

impl Read {
    /// The schema of the result, and tasks that together give it. All read one snapshot.
    #[doc(hidden)]
    pub async fn tasks(self) -> Result<(SchemaRef, Vec<ReadTask>)> {
        let query = self.checked()?;
        let latest = query.snapshot().await?;
        if query.since.is_some() || latest.tentative.is_some() {
            return Err(Error::unsupported("only a snapshot or time-travel query can be distributed"));
        }
        let scan = query.plan_scan(&latest).await?;
        let task = |slice: &crate::view::FileSlice| ReadTask {
            bytes: slice.size(),
            snapshot: WireSnapshot::of(&latest),
            group: slice.group_id(),
            as_of: query.as_of.clone(),
            read_optimized: query.read_optimized,
            columns: query.columns.clone(),
            filter: query.filter.as_ref().map(Filter::to_string),
            with_meta_columns: query.with_meta_columns,
        };
        Ok((scan.output.schema.clone(), scan.slices.iter().map(task).collect()))
    }
}

impl ReadTask {
    pub(crate) async fn run_in(self, context: &Arc<Context>) -> Result<BatchStream> {
        let Self { snapshot, group, as_of, read_optimized, columns, filter, with_meta_columns, .. } = self;
        let (filter, whole) =
            (filter.as_deref().map(Filter::parse).transpose()?, Read::new(snapshot.open(context).await?));
        Read { group: Some(group), as_of, read_optimized, columns, filter, with_meta_columns, ..whole }.stream().await
    }
}
