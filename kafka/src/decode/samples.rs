//! A tombstone may delete by its key only if the keys of messages are those of their rows. A few of each batch tell.

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use drawstring::Result;

use super::shape::{column, root};
use super::tombstones::key_shape;
use super::{Decoder, Shape, Values};
use crate::messages::Messages;

const SAMPLES: usize = 16;

/// One message.
pub struct Sample {
    pub row: RecordBatch,
    /// `None` if it is no key of the table.
    key: Option<RecordBatch>,
}

impl Decoder {
    pub fn samples(&self, messages: &Messages, values: &Values, shape: &Shape) -> Result<Vec<Sample>> {
        let Some(group) = values.groups.first().filter(|_| shape.heeds_tombstones()) else { return Ok(Vec::new()) };
        let keyed = group.messages.iter().copied().enumerate().filter(|(_, it)| messages.get(*it).key.is_some());
        let (rows, chosen): (Vec<_>, Vec<_>) = keyed.take(SAMPLES).unzip();
        let keys = self.keys(messages, &chosen, &key_shape(shape, &values.groups), &mut |_, _| Ok(()))?;
        let key_of = |message| {
            keys.iter().find_map(|keys| Some(keys.rows.slice(keys.messages.iter().position(|it| *it == message)?, 1)))
        };
        let sample = |(row, message)| Sample { row: group.rows.slice(row, 1), key: key_of(message) };
        Ok(rows.into_iter().zip(chosen).map(sample).collect())
    }
}

impl Shape {
    /// A few keys may be alike by chance, so it takes a full set to forget that others were not.
    pub fn learn_keys(&mut self, samples: &[Sample]) {
        let text = |rows: &RecordBatch, name: &str| array_value_to_string(column(rows, root(name))?, 0).ok();
        let is_alike = |Sample { row, key }: &Sample| {
            key.as_ref().is_some_and(|key| self.key.iter().all(|name| text(key, name) == text(row, name)))
        };
        self.has_other_keys = !samples.iter().all(is_alike) || (self.has_other_keys && samples.len() < SAMPLES);
    }
}
