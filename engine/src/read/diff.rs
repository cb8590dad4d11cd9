//! Works out what one commit changed in a file group, from the group's rows before and after it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{filter, filter_record_batch, interleave, not};
use arrow::datatypes::{DataType, Fields};
use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::BATCH_ROWS;
use crate::{Error, Result};

/// Rows come with the commit time and the record key first, and the columns of an image after them.
const COMMIT_TIME: usize = 0;
const RECORD_KEY: usize = 1;
const FIRST_IMAGE_COLUMN: usize = 2;

/// Rows of a change query, without their time.
pub(super) struct Changes {
    pub(super) ops: ArrayRef,
    pub(super) before: ArrayRef,
    pub(super) after: ArrayRef,
}

impl Changes {
    pub(super) fn inserts(fields: &Fields, rows: &RecordBatch) -> Result<Self> {
        Ok(Self::inserts_of(images(fields, rows)?))
    }

    fn inserts_of(after: ArrayRef) -> Self {
        let ops = Arc::new(StringArray::new_repeated("i", after.len()));
        Self { ops, before: new_null_array(after.data_type(), after.len()), after }
    }
}

/// What became of a key.
enum Fate {
    /// A row with this key was carried over.
    Kept,
    /// The commit wrote the row at this place in `Diff::written`.
    Written((usize, usize)),
}

/// Takes all the rows after the commit, then all the rows before it. It holds the keys and the written rows.
pub(super) struct Diff {
    time: String,
    fields: Fields,
    fates: HashMap<Box<str>, Fate, FixedState>,
    /// Images. The first array holds the null that stands for a deleted row.
    written: Vec<ArrayRef>,
    /// Whether each written row replaced an earlier one.
    is_update: Vec<Vec<bool>>,
}

impl Diff {
    pub(super) fn new(time: &str, fields: &Fields) -> Self {
        let written = vec![new_null_array(&DataType::Struct(fields.clone()), 1)];
        Self {
            time: time.to_owned(),
            fields: fields.clone(),
            fates: <_>::default(),
            written,
            is_update: vec![vec![true]],
        }
    }

    pub(super) fn add_after(&mut self, rows: &RecordBatch) -> Result<()> {
        let is_written = eq(rows.column(COMMIT_TIME), &StringArray::new_scalar(&self.time)).map_err(Error::damaged)?;
        let kept = not(&is_written).and_then(|is_kept| filter(rows.column(RECORD_KEY), &is_kept));
        let kept = kept.map_err(Error::damaged)?;
        self.fates.extend(kept.as_string::<i32>().iter().flatten().map(|key| (key.into(), Fate::Kept)));
        let written = filter_record_batch(rows, &is_written).map_err(Error::damaged)?;
        for (row, key) in keys(&written).enumerate() {
            self.fates.entry(key.into()).or_insert(Fate::Written((self.written.len(), row)));
        }
        self.is_update.push(vec![false; written.num_rows()]);
        self.written.push(images(&self.fields, &written)?);
        Ok(())
    }

    /// The updates and deletes among `rows`.
    pub(super) fn compare_before(&mut self, rows: &RecordBatch) -> Result<Changes> {
        let (mut ops, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for (row, key) in keys(rows).enumerate() {
            let (op, place) = match self.fates.get(key) {
                Some(Fate::Kept) => continue,
                Some(Fate::Written(place)) => ("u", *place),
                None => ("d", (0, 0)),
            };
            self.is_update[place.0][place.1] = true;
            ops.push(op);
            before.push((0, row));
            after.push(place);
        }
        let before = interleave(&[&images(&self.fields, rows)?], &before).map_err(Error::damaged)?;
        Ok(Changes { ops: Arc::new(StringArray::from(ops)), before, after: self.written_at(&after)? })
    }

    pub(super) fn into_inserts(self) -> impl Iterator<Item = Result<Changes>> {
        let places = self.is_update.iter().enumerate().flat_map(|(array, is_update)| {
            is_update.iter().enumerate().filter(|(_, is_update)| !**is_update).map(move |(row, _)| (array, row))
        });
        let places: Vec<_> = places.collect();
        (0..places.len()).step_by(BATCH_ROWS).map(move |start| {
            self.written_at(&places[start..places.len().min(start + BATCH_ROWS)]).map(Changes::inserts_of)
        })
    }

    fn written_at(&self, places: &[(usize, usize)]) -> Result<ArrayRef> {
        let arrays: Vec<&dyn Array> = self.written.iter().map(AsRef::as_ref).collect();
        interleave(&arrays, places).map_err(Error::damaged)
    }
}

fn keys(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    rows.column(RECORD_KEY).as_string::<i32>().iter().map(Option::unwrap_or_default)
}

fn images(fields: &Fields, rows: &RecordBatch) -> Result<ArrayRef> {
    let columns = rows.columns()[FIRST_IMAGE_COLUMN..].to_vec();
    let images = StructArray::try_new_with_length(fields.clone(), columns, None, rows.num_rows());
    Ok(Arc::new(images.map_err(Error::damaged)?))
}
