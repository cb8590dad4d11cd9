//! The bucket of a record key, as Hudi's two bucket indexes compute it.

use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh32::Xxh32;

use super::PartitionCounts;
use super::ring::{HASH_MAX, Ring};
use crate::config::TableType;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::file_name::FIXED_BUCKET_PART;
use crate::keys::java_hash;
use crate::options::{BUCKET_COUNT, BUCKET_ENGINE, BucketEngine, Concurrency, INDEX_TYPE};
use crate::view::{FileSlice, Snapshot};

/// Digits of the bucket number at the start of a file id.
const PREFIX_LENGTH: usize = 8;
pub(super) const COUNT_MAX: u32 = 99_999_999;

/// How a table divides its partitions into buckets.
#[derive(Clone, Debug)]
pub(crate) struct BucketRule {
    count: u32,
    /// The key fields that are hashed.
    hash_fields: Arc<[String]>,
    has_rings: bool,
}

/// The buckets of one partition, numbered from 0.
#[derive(Clone, Debug)]
pub(crate) struct Buckets {
    rule: BucketRule,
    pub ring: Option<Arc<Ring>>,
}

impl BucketRule {
    pub fn new(context: &Context) -> Result<Self> {
        let (settings, key_fields) = (&context.settings, &context.config.key_fields);
        let has_rings = settings.bucket_engine == BucketEngine::ConsistentHashing;
        let is_merge_on_read = context.config.table_type == TableType::MergeOnRead;
        if has_rings && (!is_merge_on_read || settings.concurrency == Concurrency::NonBlocking) {
            return Err(Error::invalid(
                "consistent hashing needs merge-on-read, and no non-blocking concurrency control",
            ));
        }
        if key_fields.is_empty() {
            return Err(Error::invalid("the bucket index needs a table with a record key"));
        }
        if settings.bucket_count > COUNT_MAX {
            return Err(Error::invalid(format!("hoodie.bucket.index.num.buckets must be at most {COUNT_MAX}")));
        }
        if let Some(field) = settings.bucket_hash_fields.iter().find(|field| !key_fields.contains(field)) {
            return Err(Error::invalid(format!(
                "hoodie.bucket.index.hash.field names `{field}`, which is not a key field"
            )));
        }
        PartitionCounts::of_option(settings)?;
        let hash_fields =
            if settings.bucket_hash_fields.is_empty() { key_fields } else { &settings.bucket_hash_fields };
        Ok(Self { count: settings.bucket_count, hash_fields: hash_fields.as_slice().into(), has_rings })
    }

    /// `count` buckets by their numbers, for keys of which `hash_fields` are hashed.
    pub fn numbered(count: u32, hash_fields: &[String]) -> Buckets {
        Buckets { rule: Self { count, hash_fields: hash_fields.into(), has_rings: false }, ring: None }
    }

    pub async fn in_partitions(&self, snapshot: &Snapshot, partitions: &[String]) -> Result<BTreeMap<String, Buckets>> {
        let counts = if self.has_rings { None } else { PartitionCounts::load(snapshot).await? };
        let mut all = BTreeMap::new();
        for partition in partitions {
            let buckets = match self.has_rings {
                true => self.on_ring(
                    Ring::load(snapshot, partition).await?.unwrap_or_else(|| Ring::first(partition, self.count)),
                ),
                false => Self::numbered(counts.as_ref().map_or(self.count, |it| it.of(partition)), &self.hash_fields),
            };
            all.insert(partition.clone(), buckets);
        }
        Ok(all)
    }

    pub fn on_ring(&self, ring: Ring) -> Buckets {
        Buckets { rule: self.clone(), ring: Some(Arc::new(ring)) }
    }
}

impl Buckets {
    pub fn count(&self) -> usize {
        self.ring.as_ref().map_or(self.rule.count as usize, |ring| ring.nodes.len())
    }

    pub fn of_key(&self, key: &str) -> u32 {
        let fields = &self.rule.hash_fields;
        if let Some(ring) = &self.ring {
            let mut hash = Xxh32::new(0);
            for_each_hashed_value(key, fields, |value| hash.update(value.unwrap_or("null").as_bytes()));
            return ring.node_of_hash(hash.digest() & HASH_MAX) as u32;
        }
        let mut hash = 1i32;
        for_each_hashed_value(key, fields, |value| {
            hash = hash.wrapping_mul(31).wrapping_add(value.map_or(0, java_hash))
        });
        (hash & i32::MAX) as u32 % self.rule.count
    }

    /// `None` for a file group that is none of these buckets.
    pub fn of_file(&self, file_id: &str) -> Option<u32> {
        match &self.ring {
            Some(ring) => ring.node_of_file(file_id).map(|position| position as u32),
            None => bucket_of_file(file_id).filter(|&bucket| bucket < self.rule.count),
        }
    }

    /// The id on which writers agree without talking: on a ring, or under non-blocking control.
    /// Hudi knows only `generation` 0.
    pub fn fixed_file_id(&self, bucket: u32, generation: u32) -> String {
        match &self.ring {
            Some(ring) => ring.nodes[bucket as usize].file_id(generation),
            None => format!("{bucket:08}{FIXED_BUCKET_PART}-{generation}"),
        }
    }
}

/// The bucket that a file id starts with.
pub(crate) fn bucket_of_file(file_id: &str) -> Option<u32> {
    file_id.get(..PREFIX_LENGTH).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
}

/// Whether an id is that of one of the first thousand buckets. One random id in millions looks so too.
pub(crate) fn looks_like_bucket(file_id: &str) -> bool {
    bucket_of_file(file_id).is_some_and(|bucket| bucket < 1000)
}

/// Turns a fresh file id into one of `bucket`.
pub(crate) fn bucket_file_id(bucket: u32, fresh_id: &str) -> String {
    format!("{bucket:08}{}", &fresh_id[PREFIX_LENGTH..])
}

/// Cuts the values of `fields` out of the key's text. Commas and colons inside values make this a guess,
/// but it has to be Hudi's guess.
fn for_each_hashed_value(key: &str, fields: &[String], mut visit: impl FnMut(Option<&str>)) {
    let mut found = false;
    let mut rest = if key.contains(',') { key } else { "" };
    while let Some((field, tail)) = rest.split_once(':') {
        // The value ends at the last comma before the first colon that follows a comma.
        let next_colon = tail.find(',').and_then(|comma| Some(comma + tail[comma..].find(':')?));
        let end = next_colon.and_then(|colon| tail[..colon].rfind(','));
        let value = end.map_or(tail, |end| &tail[..end]);
        rest = end.map_or("", |end| &tail[end + 1..]);
        if fields.iter().any(|name| name == field) {
            found = true;
            visit(match value {
                "__null__" => None,
                "__empty__" => Some(""),
                value => Some(value),
            });
        }
    }
    if !found {
        visit(Some(key));
    }
}

/// A key in a file group that is none of the buckets would not be found, and so be duplicated.
pub(crate) fn check_groups_are_buckets(buckets: &BTreeMap<String, Buckets>, slices: &[FileSlice]) -> Result<()> {
    for slice in slices {
        if let Some(buckets) = buckets.get(&slice.partition).filter(|buckets| buckets.of_file(&slice.file_id).is_none())
        {
            let (file_id, count) = (&slice.file_id, buckets.count());
            return Err(Error::invalid(format!(
                "file group {file_id} is none of the table's {count} buckets; {INDEX_TYPE}, {BUCKET_COUNT} and \
                 {BUCKET_ENGINE} must be those of its other writers"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(key: &str, fields: &[&str]) -> Vec<Option<String>> {
        let fields: Vec<String> = fields.iter().map(|&field| field.to_owned()).collect();
        let mut values = Vec::new();
        for_each_hashed_value(key, &fields, |value| values.push(value.map(str::to_owned)));
        values
    }

    #[test]
    fn hashes_are_javas() {
        let rule = BucketRule { count: 8, hash_fields: Arc::default(), has_rings: false };
        assert_eq!(Buckets { rule: rule.clone(), ring: None }.of_key("id1"), 5);
        // The key 1 hashes to 921487538.
        for (value, bucket) in [(921487538, 0), (921487537, 1)] {
            let mut ring = Ring::first("", 2);
            ring.nodes[0].value = value;
            assert_eq!(rule.on_ring(ring).of_key("1"), bucket);
        }
        assert_eq!(java_hash("😀"), 0xD83D * 31 + 0xDE00);
    }

    #[test]
    fn values_keep_their_commas_and_colons() {
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(values("a:p,q,b:10:15", &["a", "b"]), [some("p,q"), some("10:15")]);
        assert_eq!(values("a:p,q,b:10:15", &["b"]), [some("10:15")]);
        assert_eq!(values("a:__null__,b:__empty__", &["b", "a"]), [None, some("")]);
        assert_eq!(values("id:42", &["id"]), [some("id:42")]);
        assert_eq!(values("x:1,y:2", &["id"]), [some("x:1,y:2")]);
    }
}
