//! The index of a bootstrapped table, which says where the rows of each of its first file groups are.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::avro::{Container, decode_container, int, long, map, nullable, or_default, record, string};
use super::file_name::split_path;
use super::hfile::{Codec, HFile, HFileWriter, Keys};
use crate::{Error, Result};
use drawstring_kernel::terms::FileSlice;

/// The time of the base files that have only meta columns, for the rows of a file outside the table.
pub(crate) const SKELETON_TIME: &str = "00000000000001";
pub(crate) const INDEX_PATH: &str =
    ".hoodie/.aux/.bootstrap/.partitions/00000000-0000-0000-0000-000000000000-0_1-0-1_00000000000001.hfile";
const INDEX_BY_GROUP_PATH: &str =
    ".hoodie/.aux/.bootstrap/.fileids/00000000-0000-0000-0000-000000000000-0_1-0-1_00000000000001.hfile";
const BLOCK_BYTES: usize = 64 << 10;

/// Whether the slice's base file has only meta columns, so that its size says nothing of its rows'.
pub(crate) fn is_skeleton(slice: &FileSlice) -> bool {
    slice.base.as_ref().is_some_and(|base| *base.time() == *SKELETON_TIME)
}

#[derive(Clone)]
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

/// The path and content of each file of the index. A group is a partition and a file id, and a partition's groups all
/// have their files in one folder of `source`.
pub(crate) fn index_files(
    source: &str,
    groups: &[((&str, &str), &SourceFile)],
    now_ms: i64,
) -> Result<[(&'static str, Vec<u8>); 2]> {
    let status = record(
        "HoodieFileStatus",
        [
            ("path", nullable(record("HoodiePath", [("uri", nullable(string()))]))),
            ("length", nullable(long())),
            ("isDir", nullable("boolean".into())),
            ("blockReplication", nullable(int())),
            ("blockSize", nullable(long())),
            ("modificationTime", nullable(long())),
            ("accessTime", nullable(long())),
        ],
    );
    let container = |name, files| {
        let [from, to] = ["bootstrapPartitionPath", "partitionPath"].map(|name| (name, nullable(string())));
        Container::new(&record(name, [from, to, files]))
    };
    let of_group = container("HoodieBootstrapFilePartitionInfo", ("bootstrapFileStatus", nullable(status.clone())));
    let of_partition = container("HoodieBootstrapPartitionMetadata", ("fileIdToBootstrapFile", nullable(map(status))));
    let (mut by_group, mut by_partition) = (BTreeMap::new(), BTreeMap::new());
    for ((partition, file_id), file) in groups {
        let status = json!({
            "path": {"uri": file.uri(source)}, "length": file.size, "isDir": false, "blockReplication": 1,
            "blockSize": 128 << 20, "modificationTime": now_ms, "accessTime": 0,
        });
        let mut entry = json!({"bootstrapPartitionPath": split_path(&file.path).0, "partitionPath": partition});
        let all = by_partition.entry(format!("part={partition}")).or_insert_with(|| entry.clone());
        all["fileIdToBootstrapFile"][file_id] = status.clone();
        entry["bootstrapFileStatus"] = status;
        by_group.insert(format!("part={partition};fileid={file_id}"), entry);
    }
    let info = [
        ("bootstrapBasePath", nullable(string())),
        ("createdTimestamp", nullable(long())),
        ("numKeys", nullable(int())),
    ];
    let info = Container::new(&record("HoodieBootstrapIndexInfo", info));
    let file = |entries: BTreeMap<String, Value>, container: &Container| {
        let mut file = HFileWriter::new(Codec::None, BLOCK_BYTES);
        entries.iter().try_for_each(|(key, entry)| file.push(key.as_bytes(), &container.encode(entry)?))?;
        let info =
            info.encode(&json!({"bootstrapBasePath": source, "createdTimestamp": now_ms, "numKeys": entries.len()}))?;
        file.finish(&[("INDEX_INFO", &info)], &[])
    };
    Ok([(INDEX_PATH, file(by_partition, &of_partition)?), (INDEX_BY_GROUP_PATH, file(by_group, &of_group)?)])
}

impl SourceFile {
    /// As Hadoop spells a path: with its scheme, and with nothing escaped.
    pub(crate) fn uri(&self, source: &str) -> String {
        format!("{}{}/{}", if source.starts_with('/') { "file:" } else { "" }, source.trim_end_matches('/'), self.path)
    }
}
