//! Whether a table's file groups are buckets. One file id of another kind would crash Hudi's next upsert.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::Schema;
use futures::TryStreamExt;

use super::Question;
use super::rows::{Extent, stored_rows};
use crate::config::TableType;
use crate::format::file_name::is_fixed_bucket_id;
use crate::index::{BucketRule, PartitionCounts, Ring, bucket_of_file, check_groups_are_buckets, looks_like_bucket};
use crate::options::{BUCKET_COUNT, BUCKET_ENGINE, BUCKET_FIELDS, BUCKET_PATTERNS, CONCURRENCY, INDEX_TYPE, IndexType};
use crate::rows::stored_keys;
use crate::timeline::GroupId;
use crate::view::{Partitions, Snapshot};
use crate::{Error, Result, metadata};

/// The greatest number of buckets that is tried on the stored keys.
const COUNT_TRIED_MAX: u32 = 10_000;

/// Open if the table has buckets and neither it nor the run says so.
pub(crate) async fn find_buckets(snapshot: &Snapshot) -> Result<Question> {
    let context = &snapshot.context;
    if context.stored.values.contains_key(INDEX_TYPE) || context.settings.index_type == IndexType::Bucket {
        return Ok(Question::default());
    }
    describe_buckets(snapshot).await
}

/// Open if the table has buckets, with all of their settings that its files show.
async fn describe_buckets(snapshot: &Snapshot) -> Result<Question> {
    let groups = recent_groups(snapshot).await?;
    let mut settings = vec![(INDEX_TYPE, "BUCKET".to_owned())];
    let mut reason = "the table's file groups are buckets, but it does not store their settings".to_owned();
    let ring = match groups.first() {
        Some((partition, _)) => Ring::load(snapshot, partition).await?,
        None => None,
    };
    // Not all need be: a writer with another index may have been here. And one random id in millions looks like one.
    let are_numbered = groups.iter().filter(|(_, id)| looks_like_bucket(id)).count() * 2 >= groups.len().max(1);
    if let Some(ring) = ring {
        settings
            .extend([(BUCKET_ENGINE, "CONSISTENT_HASHING".to_owned()), (BUCKET_COUNT, ring.first_count().to_string())]);
    } else if let Some(counts) = PartitionCounts::load(snapshot).await? {
        settings.push((BUCKET_COUNT, counts.default.to_string()));
    } else if !are_numbered {
        return Ok(Question::default());
    } else {
        let fitting = fitting_counts(snapshot).await?;
        if let Some([(count, field)]) = fitting.as_deref() {
            settings.push((BUCKET_COUNT, count.to_string()));
            settings.extend(field.clone().map(|field| (BUCKET_FIELDS, field)));
        } else {
            reason.push_str(", and its keys do not prove their number N");
            settings.push((BUCKET_COUNT, "N".to_owned()));
        }
        if fitting.is_some_and(|fitting| fitting.is_empty()) {
            let hashes_some_fields = snapshot.context.config.key_fields.len() > 2;
            reason.push_str(". No one number fits them all");
            settings.push(match hashes_some_fields {
                true => (BUCKET_FIELDS, "FIELDS".to_owned()),
                false => (BUCKET_PATTERNS, "EXPRESSIONS".to_owned()),
            });
        }
    }
    if snapshot.context.config.table_type == TableType::MergeOnRead
        && groups.iter().any(|(_, id)| is_fixed_bucket_id(id))
    {
        settings.push((CONCURRENCY, "NON_BLOCKING_CONCURRENCY_CONTROL".to_owned()));
    }
    Ok(Question::new(reason, settings))
}

/// Those that the active commits wrote, which costs no request, or else all.
async fn recent_groups(snapshot: &Snapshot) -> Result<BTreeSet<GroupId>> {
    let mut groups = BTreeSet::new();
    for commit in snapshot.context.commit_metadata_of(&snapshot.timeline.commits().collect::<Vec<_>>()).await? {
        groups.retain(|(partition, id)| {
            commit.partition_to_replace_file_ids.get(partition).is_none_or(|it| !it.contains(id))
        });
        groups.extend(commit.write_stats().map(|stat| (stat.partition_path.clone(), stat.file_id.clone())));
    }
    if groups.is_empty() && snapshot.timeline.commits().next().is_some() {
        let all = metadata::listed_view(snapshot, Partitions::All).await?.groups;
        groups.extend(all.iter().filter(|group| group.current.is_some()).map(|group| group.id()));
    }
    Ok(groups)
}

/// Some numbers of buckets that put the sampled keys where they are, each with the hashed field unless all are.
async fn fitting_counts(snapshot: &Snapshot) -> Result<Option<Vec<(u32, Option<String>)>>> {
    let (config, Some(schema)) = (&snapshot.context.config, snapshot.file_columns().await?) else { return Ok(None) };
    let mut rows = stored_rows(snapshot, &schema, Extent::Sample).await?;
    let mut sample = Vec::new();
    while let Some(((_, file_id), batch)) = rows.try_next().await? {
        sample.extend(bucket_of_file(&file_id).zip(Some(stored_keys(config, &batch)?)));
    }
    let all = config.key_fields.clone();
    let singles = all.iter().filter(|_| all.len() > 1).map(|field| (Some(field.clone()), vec![field.clone()]));
    let choices: Vec<_> = singles.chain([(None, all.clone())]).collect();
    let search = move || {
        let mut fitting = Vec::new();
        for (field, hashed) in choices {
            let fits = |count: &u32| {
                let buckets = BucketRule::numbered(*count, &hashed);
                sample.iter().all(|(bucket, keys)| keys.iter().flatten().all(|key| buckets.of_key(key) == *bucket))
            };
            fitting.extend((1..=COUNT_TRIED_MAX).filter(fits).take(2).map(|count| (count, field.clone())));
        }
        Ok(Some(fitting))
    };
    snapshot.context.env.compute(search).await
}

/// Refuses an index under which a stored key would belong elsewhere. `rule` is absent for one without buckets.
pub(crate) async fn check_buckets(
    snapshot: &Snapshot,
    schema: &Schema,
    rule: Option<&BucketRule>,
    extent: Extent,
) -> Result<()> {
    let context = &snapshot.context;
    let Some(rule) = rule else { return describe_buckets(snapshot).await?.settled(context) };
    let (mut rows, mut known) = (stored_rows(snapshot, schema, extent).await?, BTreeMap::new());
    while let Some(((partition, file_id), batch)) = rows.try_next().await? {
        if !known.contains_key(&partition) {
            known.append(&mut rule.in_partitions(snapshot, std::slice::from_ref(&partition)).await?);
        }
        let (buckets, keys) = (&known[&partition], stored_keys(&context.config, &batch)?);
        let stored_in = buckets.of_file(&file_id);
        if let Some(key) = keys.iter().flatten().find(|key| Some(buckets.of_key(key)) != stored_in) {
            return Err(Error::invalid(format!(
                "key {key:?} is stored in file group {file_id}, but hashes to bucket {} of {}; {INDEX_TYPE}, \
                 {BUCKET_COUNT}, {BUCKET_FIELDS}, {BUCKET_PATTERNS} and {BUCKET_ENGINE} must be those of the table's \
                 other writers",
                buckets.of_key(key),
                buckets.count()
            )));
        }
    }
    if extent == Extent::Whole {
        // A group without rows would stop every later write too.
        let slices = snapshot.slices(Partitions::All).await?;
        let mut partitions: Vec<_> = slices.iter().map(|slice| slice.partition.clone()).collect();
        partitions.dedup();
        check_groups_are_buckets(&rule.in_partitions(snapshot, &partitions).await?, &slices)?;
    }
    Ok(())
}
