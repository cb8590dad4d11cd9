//! Keeping a new partition out of other partitions and other tables, and its path within what Hudi can parse.

use std::collections::BTreeSet;

use crate::config::TableConfig;
use crate::context::Context;
use crate::env::{all_to_the_end, join};
use crate::error::{Error, Result};
use crate::format::file_name::{FileName, PARTITION_METADATA, split_path};
use crate::read::is_printed;
use crate::txn::Concurrent;
use crate::txn::outer_folders::{OuterFolder, paths_around};
use crate::view::{Partitions, Snapshot, View, inside_other_tables};

/// Hudi does not look for partitions inside a partition, so it would not see the rows of `ops/eu` beside `ops`.
pub(super) async fn check(
    context: &Context,
    partitions: &BTreeSet<&String>,
    view: &View,
    is_vacant: bool,
) -> Result<()> {
    let config = &context.config;
    let is_foreign = |partition: &str, folder: &str| {
        Err(Error::invalid(format!(
            "partition {partition:?} would be written into {folder:?}, which holds another table's files"
        )))
    };
    if let Some(partition) = partitions.iter().find(|partition| view.foreign.contains(**partition)) {
        return is_foreign(partition, partition);
    }
    let with_files: BTreeSet<&String> = view.groups.iter().map(|group| &group.partition).collect();
    let mut first_written = BTreeSet::from_iter(partitions.difference(&with_files).map(|it| (*it).clone()));
    if let Some((partition, table)) = inside_other_tables(context, &first_written).await?.first_key_value() {
        return is_foreign(partition, table);
    }
    if config.url_encode {
        return Ok(());
    }
    first_written.remove("");
    let existing: BTreeSet<&String> = view.partitions.iter().collect();
    first_written.iter().filter(|it| !existing.contains(it)).try_for_each(|it| check_spark_parses(config, it))?;
    let listed = OuterFolder::all_around(context, Vec::from_iter(first_written.iter().map(String::as_str))).await?;
    let stored = listed.iter().filter(|folder| folder.is_partition()).map(|folder| &folder.path);
    let taken = BTreeSet::from_iter(stored.chain(partitions.iter().copied()).map(String::as_str));
    for partition in &first_written {
        paths_around(config, partition).find(|it| taken.contains(it)).map_or(Ok(()), |it| nested(it, partition))?;
    }
    let checks = first_written.iter().filter(|_| !is_vacant).map(|it| check_nothing_inside(context, it));
    all_to_the_end(context.env.io_parallelism(), Vec::from_iter(checks)).await.map(drop)
}

/// A partition without data, as a rollback leaves it, has nothing to hide.
async fn check_nothing_inside(context: &Context, partition: &str) -> Result<()> {
    let below = context.env.store.list_deep(partition).await?;
    let data = below.iter().filter(|path| FileName::in_path(path).is_some());
    let with_data = BTreeSet::from_iter(data.map(|path| split_path(path).0));
    let mut marked = below.iter().filter_map(|path| path.strip_suffix(PARTITION_METADATA)?.strip_suffix('/'));
    marked.find(|inner| with_data.contains(inner)).map_or(Ok(()), |inner| nested(partition, &join(partition, inner)))
}

/// Two writes can each pass [`check`] before the other has made its partitions. `ours` were written on `snapshot`.
pub(super) async fn check_beside(snapshot: &Snapshot, ours: &BTreeSet<&str>, writes: &[Concurrent]) -> Result<()> {
    let theirs = writes.iter().flat_map(|(_, wrote)| wrote.write_stats()).map(|stat| stat.partition_path.as_str());
    let theirs = BTreeSet::from_iter(theirs);
    let (inside, around) = (nests(&theirs, ours), nests(ours, &theirs));
    let involved = inside.iter().map(|pair| pair.1).chain(around.iter().map(|pair| pair.0)).map(str::to_owned);
    let involved = BTreeSet::from_iter(involved);
    if involved.is_empty() {
        return Ok(());
    }
    let view = snapshot.view(Partitions::These(&involved)).await?;
    let is_new = |partition: &str| view.groups.iter().all(|group| group.partition != partition);
    let around = Vec::from_iter(around.into_iter().filter(|pair| is_new(pair.0)));
    // These would hide what has been committed, and no write can have a use for them.
    snapshot.context.delete_all(BTreeSet::from_iter(around.iter().map(|it| join(it.0, PARTITION_METADATA)))).await?;
    let clash = around.into_iter().chain(inside.into_iter().filter(|pair| is_new(pair.1))).next();
    clash.map_or(Ok(()), |(outer, inner)| nested(outer, inner))
}

/// The pairs of an outer partition and an inner one.
fn nests<'a>(outer: &BTreeSet<&'a str>, inner: &BTreeSet<&'a str>) -> Vec<(&'a str, &'a str)> {
    let pairs = inner.iter().flat_map(|inner| inner.match_indices('/').map(|(end, _)| (&inner[..end], *inner)));
    pairs.filter(|pair| outer.contains(pair.0)).collect()
}

fn nested(outer: &str, inner: &str) -> Result<()> {
    Err(Error::invalid(format!(
        "partition {inner:?} would lie inside partition {outer:?}, where Hudi does not look; a table created with \
         hoodie.datasource.write.partitionpath.urlencode=true can hold both"
    )))
}

/// Spark takes the values of partition columns from the path, as if they had been escaped.
fn check_spark_parses(config: &TableConfig, partition: &str) -> Result<()> {
    let (fields, folders) = (&config.partition_fields, partition.split('/').count());
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
    let fault = if !fields.iter().all(|field| is_printed(config, field)) {
        None
    } else if folders != fields.len() {
        (fields.len() > 1 && !config.hive_style).then_some("a slash in a value")
    } else if partition.split('/').next().is_some_and(|first| first.contains(':')) {
        Some("a colon")
    } else if partition.contains('=') && !config.hive_style {
        Some("an equals sign")
    } else {
        partition.split('%').skip(1).any(is_escape).then_some("a percent sign before two hexadecimal digits")
    };
    fault.map_or(Ok(()), |fault| {
        Err(Error::invalid(format!(
            "Spark would misread the partition path {partition:?}, which has {fault}; a table created with \
             hoodie.datasource.write.partitionpath.urlencode=true can hold it"
        )))
    })
}
