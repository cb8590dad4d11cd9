//! The index of a bootstrapped table, which says where the rows of each of its first file groups are.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;

use super::avro::{decode_container, or_default};
use super::hfile::{HFile, Keys};
use crate::{Error, Result};

/// The time of the base files that have only meta columns, for the rows of a file outside the table.
pub(crate) const SKELETON_TIME: &str = "00000000000001";
pub(crate) const INDEX_PATH: &str =
    ".hoodie/.aux/.bootstrap/.partitions/00000000-0000-0000-0000-000000000000-0_1-0-1_00000000000001.hfile";

pub(crate) struct SourceFile {
    /// Relative to the folder that the table was bootstrapped from.
    pub path: String,
    pub size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Partition {
    #[serde(deserialize_with = "or_default")]
    bootstrap_partition_path: String,
    #[serde(deserialize_with = "or_default")]
    file_id_to_bootstrap_file: BTreeMap<String, FileStatus>,
}

#[derive(Deserialize)]
struct FileStatus {
    path: Option<Path>,
    length: Option<i64>,
}

#[derive(Deserialize)]
struct Path {
    uri: Option<String>,
}

/// The source files of one partition, by file id.
pub(crate) fn sources(index: &Bytes, partition: &str) -> Result<BTreeMap<String, SourceFile>> {
    let key = format!("part={partition}");
    let cell = HFile::open(index)?.cells(index, &Keys::points([key.as_str()]))?.pop();
    cell.map_or_else(|| Ok(BTreeMap::new()), |cell| decode(&cell.value))
}

pub(crate) fn decode(value: &[u8]) -> Result<BTreeMap<String, SourceFile>> {
    let partition: Partition = decode_container(value, |record| record == "HoodieBootstrapPartitionMetadata")?;
    let source = |(file_id, FileStatus { path, length }): (String, FileStatus)| {
        let uri =
            path.and_then(|path| path.uri).ok_or_else(|| Error::damaged(format!("{file_id} has no source file")))?;
        let name = percent_encoding::percent_decode_str(uri.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy();
        let size = length.and_then(|length| length.try_into().ok()).unwrap_or(0);
        Ok((
            file_id,
            SourceFile {
                path: format!("{}/{name}", partition.bootstrap_partition_path).trim_start_matches('/').to_owned(),
                size,
            },
        ))
    };
    partition.file_id_to_bootstrap_file.into_iter().map(source).collect()
}
