//! How a table's keys and partition paths were printed, where Hudi's releases, writers and zones differ on that.
//!
//! Any other encoding than the stored rows' would duplicate them without a sign.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use futures::TryStreamExt;

use super::Question;
use super::clock::zones_of_jvm;
use super::rows::{Extent, stored_rows};
use crate::context::Context;
use crate::format::schema::RECORD_KEY;
use crate::keys::{BuiltinKeys, Doubts, KeyGenerator};
use crate::options::{KEY_SINGLE_FIELD, KEY_TIMESTAMPS, KEY_ZONE};
use crate::view::Snapshot;
use crate::zone::Zone;
use crate::{Error, Result};

/// A search of more rows than this is worth a word on how to spare it.
const QUIET_ROWS: usize = 100_000;

/// The generator that gives the stored rows their keys and paths. `paths_are_free` if a row need not be in the
/// partition that its columns name. With [`Extent::Whole`] nothing is taken on trust.
pub(crate) async fn find_encoding(
    snapshot: &Snapshot,
    schema: &Schema,
    configured: BuiltinKeys,
    paths_are_free: bool,
    extent: Extent,
) -> Result<Arc<dyn KeyGenerator>> {
    let context = &snapshot.context;
    let doubts = configured.doubts(schema, context.config.populate_meta_fields);
    let has_given_zone = context.given.iter().any(|(key, _)| key.ends_with(".timezone"));
    if !doubts.any_choice() && !(doubts.paths && (has_given_zone || extent == Extent::Whole)) {
        return Ok(Arc::new(configured));
    }
    let search = Search { snapshot, schema, checks_paths: doubts.paths && !paths_are_free };
    let open = doubts.without_those_settled_by(&context.settings);
    let trusted = match context.findings.found().encodings.clone() {
        _ if !open.any_choice() || context.config.is_untouched_by_hudi() => vec![configured.clone()],
        found => found,
    };
    if !trusted.is_empty()
        && let Narrowed { fitting, misfit: None, .. } = search.narrow(trusted, extent).await?
    {
        return Ok(agreeing(context, fitting, open));
    }
    let mut misfit = None;
    let likely_zones = if open.zone { zones_of_jvm(context).await? } else { Vec::new() };
    for zones in [likely_zones, Zone::all().collect()].into_iter().take(1 + usize::from(open.zone)) {
        let encodings = configured.encodings(open, &zones);
        let Narrowed { mut fitting, rows, misfit: unfit } = search.narrow(encodings, Extent::Whole).await?;
        misfit = unfit;
        if misfit.is_none() {
            // Rows that fit several forms, or no rows, leave the configured one in force.
            if fitting.iter().any(|keys| keys.prints_like(&configured)) {
                fitting.retain(|keys| keys.prints_like(&configured));
            }
            if rows > QUIET_ROWS {
                let reason = "each run reads all keys of the table to learn how they are printed";
                context.findings.warn_once(question(reason, &fitting, open).refusal(context));
            }
            context.findings.found().encodings = if rows > 0 { fitting.clone() } else { Vec::new() };
            return Ok(agreeing(context, fitting, open));
        }
    }
    Err(Error::unsupported(format!(
        "no one way to print keys and paths that the settings allow fits all stored rows, among them {}. A write \
         could duplicate them; deletes by filter, and an overwrite of the whole table, still work",
        misfit.unwrap_or_default()
    )))
}

struct Search<'a> {
    snapshot: &'a Snapshot,
    schema: &'a Schema,
    checks_paths: bool,
}

struct Narrowed {
    fitting: Vec<BuiltinKeys>,
    rows: usize,
    /// The row that the last of the encodings did not fit, if none is left.
    misfit: Option<String>,
}

impl Search<'_> {
    async fn narrow(&self, fitting: Vec<BuiltinKeys>, extent: Extent) -> Result<Narrowed> {
        let context = &self.snapshot.context;
        let (checks_keys, checks_paths) = (!context.config.key_fields.is_empty(), self.checks_paths);
        let mut narrowed = Narrowed { fitting, rows: 0, misfit: None };
        let mut stored = stored_rows(self.snapshot, self.schema, extent).await?;
        while !narrowed.fitting.is_empty()
            && let Some(((partition, _), rows)) = stored.try_next().await?
        {
            let step = move || {
                let keys = rows.column_by_name(RECORD_KEY).filter(|_| checks_keys).map(|keys| keys.as_string::<i32>());
                let misfit = |encoding: &BuiltinKeys| {
                    let wrong_key =
                        keys.and_then(|keys| first_unlike(encoding.record_keys(&rows), |row| keys.value(row)));
                    let wrong_path = || first_unlike(encoding.partition_paths(&rows), |_| &partition);
                    wrong_key.or_else(|| checks_paths.then(wrong_path).flatten())
                };
                let mut last = 0;
                narrowed
                    .fitting
                    .retain(|encoding| misfit(&encoding.taking_any_key()).inspect(|row| last = *row).is_none());
                narrowed.rows += rows.num_rows();
                let key = keys.map_or("", |keys| keys.value(last));
                narrowed.misfit =
                    narrowed.fitting.is_empty().then(|| format!("key {key:?} in partition {partition:?}"));
                Ok(narrowed)
            };
            narrowed = context.env.compute(step).await?;
        }
        Ok(narrowed)
    }
}

fn first_unlike<'a>(printed: Result<StringArray>, stored: impl Fn(usize) -> &'a str) -> Option<usize> {
    let Ok(printed) = printed else { return Some(0) };
    printed.iter().enumerate().position(|(row, text)| text != Some(stored(row)))
}

fn question(reason: &str, fitting: &[BuiltinKeys], open: Doubts) -> Question {
    let one_or = |placeholder: &str, value: fn(&BuiltinKeys) -> String| {
        let first = fitting.first().map(value).filter(|first| fitting.iter().all(|other| value(other) == *first));
        first.unwrap_or_else(|| placeholder.to_owned())
    };
    let settings = [
        open.single_field.then(|| (KEY_SINGLE_FIELD, one_or("FORM", |keys| keys.single_field_form().to_owned()))),
        open.timestamps.then(|| (KEY_TIMESTAMPS, one_or("FORM", |keys| keys.timestamp_form().to_owned()))),
        fitting
            .iter()
            .any(|keys| open.zone && keys.uses_zone(open))
            .then(|| (KEY_ZONE, one_or("ZONE", BuiltinKeys::zone_name))),
    ];
    Question::new(reason, settings.into_iter().flatten())
}

fn agreeing(context: &Context, mut fitting: Vec<BuiltinKeys>, open: Doubts) -> Arc<dyn KeyGenerator> {
    if fitting.len() == 1 {
        return Arc::new(fitting.remove(0));
    }
    let reason = "the key or partition of these rows depends on what the stored rows do not prove: the time ZONE of the \
                  JVM that wrote the table, such as UTC or Asia/Tokyo, or the FORM of its timestamps (millis or exact)";
    Arc::new(Unanimous { refusal: question(reason, &fitting, open).refusal(context), fitting })
}

/// Several encodings that the stored rows allow. New rows pass as long as it makes no difference to them.
#[derive(Debug)]
struct Unanimous {
    fitting: Vec<BuiltinKeys>,
    refusal: Error,
}

impl Unanimous {
    fn agreed(&self, print: impl Fn(&BuiltinKeys) -> Result<StringArray>) -> Result<StringArray> {
        let first = print(&self.fitting[0])?;
        for other in &self.fitting[1..] {
            if print(other)? != first {
                return Err(self.refusal.clone());
            }
        }
        Ok(first)
    }
}

impl KeyGenerator for Unanimous {
    fn record_keys(&self, rows: &RecordBatch) -> Result<StringArray> {
        self.agreed(|keys| keys.record_keys(rows))
    }

    fn partition_paths(&self, rows: &RecordBatch) -> Result<StringArray> {
        self.agreed(|keys| keys.partition_paths(rows))
    }
}
