//! The numbers of buckets that Hudi 1.1 and later can give partitions one by one.

use regex_lite::Regex;
use serde::Deserialize;

use super::bucket::COUNT_MAX;
use crate::env::join;
use crate::options::{BUCKET_PATTERNS, Settings};
use crate::timeline::InstantTime;
use crate::view::Snapshot;
use crate::{Error, Result};

const FOLDER: &str = ".hoodie/.bucket_index/partition_bucket_index_meta/configs";
const SUFFIX: &str = ".hashing_config";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HashingConfig {
    /// `PATTERN,COUNT;PATTERN,COUNT`
    expressions: Option<String>,
    default_bucket_number: u32,
    rule: String,
}

pub(crate) struct PartitionCounts {
    /// The first whose pattern is found in a partition's path counts.
    rules: Vec<(Regex, u32)>,
    pub default: u32,
}

impl PartitionCounts {
    /// Each rescaling stores a file under the time of its commit, and the newest that has completed counts.
    pub async fn load(snapshot: &Snapshot) -> Result<Option<Self>> {
        let store = &snapshot.context.env.store;
        let is_in_force =
            |time: InstantTime| snapshot.timeline.writer_of(time).is_none_or(|commit| commit.is_completed());
        let mut files = store.list_names(FOLDER).await?.files.into_iter();
        let Some(file) =
            files.rfind(|file| file.name.strip_suffix(SUFFIX).map(InstantTime::of).is_some_and(is_in_force))
        else {
            return Self::of_option(&snapshot.context.settings);
        };
        let path = join(FOLDER, &file.name);
        Self::decode(&store.get(&path).await?.bytes).map(Some).map_err(|error| error.context(path))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let config: HashingConfig = serde_json::from_slice(bytes).map_err(Error::damaged)?;
        if !config.rule.eq_ignore_ascii_case("regex") {
            return Err(Error::unsupported(format!("the bucket rule {:?} is not supported", config.rule)));
        }
        Self::parse(&config.expressions.unwrap_or_default(), config.default_bucket_number, |why| Error::damaged(why))
    }

    /// Only Spark's SQL stores the counts. Its other writers take them from an option.
    pub fn of_option(settings: &Settings) -> Result<Option<Self>> {
        let invalid = |why: &str| Error::invalid(format!("{BUCKET_PATTERNS}: {why}"));
        settings.bucket_patterns.as_ref().map(|text| Self::parse(text, settings.bucket_count, invalid)).transpose()
    }

    fn parse(patterns: &str, default: u32, wrong: impl Fn(&str) -> Error) -> Result<Self> {
        let checked = |count: Option<u32>| {
            count.filter(|count| (1..=COUNT_MAX).contains(count)).ok_or_else(|| wrong("a number of buckets is wrong"))
        };
        let rule = |text: &str| {
            let (pattern, count) = text.split_once(',').unwrap_or((text, ""));
            let unsupported = |error| Error::unsupported(format!("the pattern {pattern:?} is not supported: {error}"));
            Ok((Regex::new(pattern.trim()).map_err(unsupported)?, checked(count.trim().parse().ok())?))
        };
        Ok(Self {
            rules: patterns.split(';').filter(|text| !text.is_empty()).map(rule).collect::<Result<_>>()?,
            default: checked(Some(default))?,
        })
    }

    pub fn of(&self, partition: &str) -> u32 {
        self.rules.iter().find(|(pattern, _)| pattern.is_match(partition)).map_or(self.default, |(_, count)| *count)
    }
}
