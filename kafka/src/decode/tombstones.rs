//! A message without a value deletes its key, as it does in a compacted topic.
//!
//! Debezium sends one after each delete. That one adds nothing, unless compaction has already removed the delete, or
//! the table is ordered by a column of the row, which the delete may lack.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use drawstring::Result;
use serde_json::json;

use super::debezium::{DELETE, OPERATION, is_own_column};
use super::format::{self, Format};
use super::members::unquoted;
use super::shape::root;
use super::{Decoder, Group, Item, Reject, Shape, Sorted, avro};
use crate::invalid;
use crate::messages::Messages;

const ADVICE: &str = "--ignore-tombstones skips messages without a value";

/// A message's key with its format, or the reason why it is bad.
type Key<'a> = Result<(Format<'a>, Cow<'a, [u8]>), String>;

impl Decoder {
    /// Takes out of `groups` the rows that a later tombstone deletes, and returns the keys to delete from the table.
    pub(super) fn apply_tombstones(
        &self,
        messages: &Messages,
        mut tombstones: Vec<usize>,
        groups: &mut [Group],
        shape: &Shape,
        reject: &mut Reject<'_>,
    ) -> Result<Vec<RecordBatch>> {
        if !shape.heeds_tombstones() {
            return Ok(Vec::new());
        }
        let key_shape = key_shape(shape, groups);
        if shape.wants(OPERATION) || groups.iter().any(|group| group.connector.is_some()) {
            let can_delete_lose = !shape.ordering.iter().all(|field| is_own_column(field));
            tombstones
                .retain(|&it| (messages.get(it).follows_gap || can_delete_lose) && messages.get(it).key.is_some());
        }
        let mut reject = |message, reason| reject(message, format!("the key of this tombstone: {reason}; {ADVICE}"));
        if shape.has_other_keys {
            let reason = "the keys of this topic's messages are not those of their rows";
            return tombstones.into_iter().try_for_each(|it| reject(it, reason.to_owned())).map(|()| Vec::new());
        }
        let keys = self.keys(messages, &tombstones, &key_shape, &mut reject)?;
        let applied = BTreeSet::from_iter(keys.iter().flat_map(|group| group.messages.iter().copied()));
        let last: HashMap<_, _> = applied.into_iter().map(|message| (messages.get(message).key, message)).collect();
        for group in groups.iter_mut().filter(|_| !last.is_empty()) {
            drop_rows(group, |message| last.get(&messages.get(message).key).is_some_and(|last| *last > message))?;
        }
        let stored = keys.iter().filter(|_| shape.stored.is_some());
        stored.map(|group| without_null_partitions(&group.rows, shape)).collect()
    }

    /// The keys of the `chosen` messages as rows. One that is a single value is that of the table's only key field.
    pub(super) fn keys(
        &self,
        messages: &Messages,
        chosen: &[usize],
        shape: &Shape,
        reject: &mut Reject<'_>,
    ) -> Result<Vec<Group>> {
        let field = if let [field] = shape.key.as_slice() { Some(field.as_str()) } else { None };
        let mut found = Vec::new();
        for &message in chosen {
            match messages.get(message).key.map(|key| self.key(key, field)).transpose()? {
                Some(Ok((format, body))) => found.push((message, format, body)),
                Some(Err(reason)) => reject(message, reason)?,
                None => reject(message, "there is none".to_owned())?,
            }
        }
        let mut sorted = Sorted::new();
        for (message, format, body) in &found {
            sorted.entry(format.clone()).or_default().push(Item { message: *message, body });
        }
        // The types that the user has named are for rows, and a key adds no column.
        let mut input = self.input.clone();
        (input.column_type, input.ignore_new_columns) = (Vec::new(), true);
        Decoder::new(None, input).groups(sorted, shape, reject)
    }

    fn key<'a>(&self, key: &'a [u8], field: Option<&str>) -> Result<Key<'a>> {
        let single = |bytes: &[u8]| {
            let text = str::from_utf8(bytes).map_err(|_| "it is neither text nor Avro")?;
            let field = field.ok_or("it is one value, and the table's key is not")?;
            Ok((Format::Json, json!({field: unquoted(text)}).to_string().into_bytes().into()))
        };
        Ok(match format::of_value(key, self.schemas.as_deref())? {
            Ok(Some((Format::Avro(id, schema), body))) => {
                let record = field.and_then(|field| avro::as_record(&schema, field));
                Ok((Format::Avro(id, record.map_or(schema, Arc::from)), body.into()))
            }
            Ok(Some((Format::Connect(_), body))) if !body.starts_with(b"{") => single(body),
            Ok(Some((format, body))) => Ok((format, body.into())),
            Ok(None) => Err("there is none".to_owned()),
            Err(reason) if key.starts_with(&[0]) => Err(reason),
            Err(_) => single(key),
        })
    }
}

/// What is asked of a message's key: the table's key and partition columns, of which it needs the first.
pub(super) fn key_shape(shape: &Shape, groups: &[Group]) -> Shape {
    let first = groups.first().filter(|_| !shape.is_transformed);
    let columns = shape.stored.clone().or(first.map(|group| group.rows.schema()));
    let places = |name: &str| shape.key.iter().chain(&shape.partitions).any(|it| root(it).eq_ignore_ascii_case(name));
    let fields = |columns: &Schema| Vec::from_iter(columns.fields().iter().filter(|it| places(it.name())).cloned());
    let given = columns.map(|columns| Arc::new(Schema::new(fields(&columns))));
    Shape { given, key: shape.key.clone(), ..Shape::default() }
}

/// A key that does not name its partition is looked for in all.
fn without_null_partitions(keys: &RecordBatch, shape: &Shape) -> Result<RecordBatch> {
    let is_kept = |index: &usize| {
        let name = keys.schema_ref().field(*index).name();
        keys.column(*index).null_count() == 0 || shape.key.iter().any(|key| root(key).eq_ignore_ascii_case(name))
    };
    keys.project(&Vec::from_iter((0..keys.num_columns()).filter(is_kept))).map_err(invalid)
}

/// Debezium's deletes stay, since their positions hold off late events.
fn drop_rows(group: &mut Group, is_gone: impl Fn(usize) -> bool) -> Result<()> {
    let operations = group.rows.column_by_name(OPERATION).and_then(|column| column.as_string_opt::<i32>());
    let is_delete = |row| operations.is_some_and(|operations| operations.value(row) == DELETE);
    let kept = Vec::from_iter(group.messages.iter().enumerate().map(|(row, it)| is_delete(row) || !is_gone(*it)));
    group.messages = group.messages.iter().zip(&kept).filter(|(_, is_kept)| **is_kept).map(|(it, _)| *it).collect();
    group.rows = filter_record_batch(&group.rows, &BooleanArray::from(kept)).map_err(invalid)?;
    Ok(())
}
