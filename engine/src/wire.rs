//! The forms in which snapshots, rows and written files travel between processes.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::format::payload::{CommitMetadata, Payload, WriteStat};
use crate::view::Snapshot;
use crate::{Error, Result};

/// The names of the timeline's files, from which all else follows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WireSnapshot(BTreeSet<String>);

impl WireSnapshot {
    pub(crate) fn of(snapshot: &Snapshot) -> Self {
        Self(snapshot.loaded.all().iter().flat_map(|instant| instant.files.iter().flatten().cloned()).collect())
    }

    pub(crate) async fn open(&self, context: &Arc<Context>) -> Result<Snapshot> {
        Snapshot::of(context, context.timeline_of(self.0.clone()).await?).await
    }
}

/// An Arrow stream.
pub(crate) fn encode_batches(schema: &Schema, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema).map_err(Error::invalid)?;
    batches.iter().try_for_each(|batch| writer.write(batch)).map_err(Error::invalid)?;
    writer.into_inner().map_err(Error::invalid)
}

pub(crate) fn decode_batches(bytes: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let unreadable = |error| Error::invalid(format!("the rows of another task cannot be read: {error}"));
    let reader = StreamReader::try_new(bytes, None).map_err(unreadable)?;
    Ok((reader.schema(), reader.collect::<Result<_, _>>().map_err(unreadable)?))
}

/// The files of one task, which are in one partition.
pub(crate) fn encode_files(files: Vec<WriteStat>) -> Result<Vec<u8>> {
    CommitMetadata { partition_to_write_stats: [(String::new(), files)].into(), ..CommitMetadata::default() }.encode()
}

/// The files of each of `count` tasks. A commit that lacked one would lose its rows.
pub(crate) fn decode_files(results: &[Vec<u8>], count: usize) -> Result<Vec<Vec<WriteStat>>> {
    if results.len() != count {
        return Err(Error::invalid(format!("{count} tasks were planned, but there are {} results", results.len())));
    }
    let files = |result: &Vec<u8>| Ok(CommitMetadata::decode(result)?.write_stats().cloned().collect());
    results.iter().map(files).collect()
}
