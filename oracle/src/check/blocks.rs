//! Findings about the blocks of a log. We read some that Hudi cannot, or that it reads otherwise.

use bytes::Bytes;
use drawstring::Result;
use drawstring::format::log::{self, Block, BlockKind, Header, OrderingValue, decode_positions};
use drawstring::format::schema::RECORD_KEY;
use drawstring_model::stored::{Content, Name};

use super::meta_columns::{MetaColumns, texts};
use super::{Audit, BATCH_ROWS, Cause, Faults};
use crate::lift::time_of;

/// The greatest key of a header that Hudi knows.
const LAST_HEADER_KEY: i32 = 8;

impl Audit<'_> {
    /// `base` is the base file of the log's slice, whose rows must be in the table.
    pub(super) fn check_log(&self, name: &Name, bytes: Bytes, base: Option<&Name>, faults: &mut Faults) -> Result<()> {
        let first_active = self.table.timeline.first_active();
        let (size, mut end, mut entries) = (bytes.len(), 0, 0);
        // Only from version 8 on is a log all of one writer.
        let has_one_writer = !self.table.is_version_6 && self.commit_of(name).is_some_and(|it| it.has_own_logs);
        for entry in log::scan(bytes) {
            end = entry.offset + entry.length;
            let Some(block) = entry.block.ok().filter(|block| block.kind != BlockKind::Command) else { continue };
            let Some(instant) = block.header.instant_time.as_deref().and_then(time_of) else { continue };
            if has_one_writer && instant != name.time {
                faults.add(Cause::WrongBlock, Some(format!("has a block of the instant {instant}")));
            }
            if !self.table.looks_committed(instant, first_active) {
                continue;
            }
            let unknown = block.header.other.keys().find(|key| !(0..=LAST_HEADER_KEY).contains(*key));
            faults.add(Cause::WrongBlock, unknown.map(|key| format!("has the header key {key}, on which Hudi fails")));
            let mut keys = Vec::new();
            if block.kind == BlockKind::Delete {
                faults.add(Cause::WrongBlock, self.wrong_delete(name, &block, &mut keys)?);
            } else {
                let mut meta_columns = MetaColumns::new(self, name, instant);
                let records = block.records(None, BATCH_ROWS)?;
                self.check_columns(name, instant, records.schema(), block.header.is_partial, faults);
                for rows in records {
                    let rows = rows?;
                    meta_columns.check(&rows, faults)?;
                    keys.extend(texts(&rows, RECORD_KEY).map(|key| key.map(str::to_owned)));
                }
            }
            entries += keys.len();
            faults.add(Cause::WrongBlock, base.and_then(|base| self.wrong_positions(&block.header, &keys, base)));
        }
        if has_one_writer {
            faults.add(Cause::WrongBlock, (end < size).then(|| format!("has stray bytes from offset {end} on")));
            faults.add(Cause::WrongCounts, self.wrong_log_counts(name, entries));
        }
        Ok(())
    }

    /// Also collects the keys.
    fn wrong_delete(&self, name: &Name, block: &Block, keys: &mut Vec<Option<String>>) -> Result<Option<String>> {
        let deletes = block.deletes()?;
        keys.extend(deletes.keys.iter().map(|key| key.map(str::to_owned)));
        let partition = name.group.partition.to_string();
        if let Some(path) = deletes.partitions.iter().find(|path| path.unwrap_or_default() != partition) {
            return Ok(Some(format!("has a delete with the partition path {path:?}")));
        }
        let [field] = self.settings.ordering_fields.as_slice() else { return Ok(None) };
        let time = block.header.instant_time.as_deref().and_then(time_of);
        let schema = time.and_then(|time| self.commits.get(&time)?.schema.as_ref());
        let Some(column) = schema.and_then(|schema| schema.field_with_name(field).ok()) else { return Ok(None) };
        let is_comparable = |value: &&OrderingValue| {
            use OrderingValue as Value;
            use arrow::datatypes::DataType as Type;
            match (value, column.data_type()) {
                (Value::Plain, _) | (Value::Int(_), Type::Int32) | (Value::Long(_), Type::Int64) => true,
                (Value::Float(_), Type::Float32) | (Value::Double(_), Type::Float64) => true,
                (Value::String(_), Type::Utf8) | (Value::Boolean(_), Type::Boolean) => true,
                (_, Type::Int32 | Type::Int64 | Type::Float32 | Type::Float64 | Type::Utf8 | Type::Boolean) => false,
                // Hudi's releases differ in how they store the others.
                _ => true,
            }
        };
        let other = deletes.ordering.iter().find(|value| !is_comparable(value));
        Ok(other.map(|value| format!("has a delete with {value:?}, which is not of the type of {field}")))
    }

    /// Spark merges by position, and does not look at the keys.
    fn wrong_positions(&self, header: &Header, keys: &[Option<String>], base: &Name) -> Option<String> {
        let is_for_base = header.positions_base_instant_time.as_deref().and_then(time_of) == Some(base.time);
        let text = header.record_positions.as_deref().filter(|_| is_for_base)?;
        let Content::Rows(rows) = &*self.table.files.get(base)?.content else { return None };
        let positions = match decode_positions(text, keys.len()) {
            Ok(positions) => positions,
            Err(error) => return Some(format!("has {error}")),
        };
        positions.into_iter().zip(keys).find_map(|(position, key)| {
            let (key, there) = (key.as_ref()?, rows.get(position as usize).map(|row| row.id.key.to_string()));
            (there.as_ref() != Some(key))
                .then(|| format!("puts the key {key:?} at position {position}, where its base file has {there:?}"))
        })
    }
}
