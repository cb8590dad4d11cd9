//! Works out what one commit changed in a file group, from the group's rows before and after it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StructArray, new_null_array};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{filter_record_batch, interleave};
use arrow::datatypes::{DataType, Fields};
use arrow::row::{RowConverter, SortField};
use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashSet};

use super::BATCH_ROWS;
use crate::timeline::InstantTime;
use crate::{Error, Result};

/// Rows come with the commit time, the record key and the sequence number first, and the columns of an image after them.
const COMMIT_TIME: usize = 0;
const RECORD_KEY: usize = 1;
const SEQUENCE_NUMBER: usize = 2;
const FIRST_IMAGE_COLUMN: usize = 3;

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

    fn deletes_of(before: ArrayRef) -> Self {
        let ops = Arc::new(StringArray::new_repeated("d", before.len()));
        Self { ops, after: new_null_array(before.data_type(), before.len()), before }
    }

    fn inserts_of(after: ArrayRef) -> Self {
        let ops = Arc::new(StringArray::new_repeated("i", after.len()));
        Self { ops, before: new_null_array(after.data_type(), after.len()), after }
    }
}

/// A record key and a sequence number.
type Identity = (Box<str>, Box<str>);
type Counts = HashMap<Identity, u32, FixedState>;
type Images = HashMap<Identity, ArrayRef, FixedState>;

/// Rows that a commit changed without writing them. Under non-blocking control its log can land beneath later ones.
pub(super) struct Indirect {
    /// Base rows that came back: a record can replace a delete, and then lose to them.
    returned: Counts,
    /// The earlier images of blended rows: a delete can take away what filled their gaps.
    altered: Images,
}

impl Indirect {
    /// Those among `rows`, which are from after the commit.
    pub(super) fn among(&mut self, fields: &Fields, rows: &RecordBatch) -> Result<Changes> {
        let mut earlier = vec![new_null_array(&DataType::Struct(fields.clone()), 1)];
        let (mut ops, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for (row, identity) in identities(rows).enumerate() {
            let (op, place) = match self.altered.remove(&identity) {
                Some(image) => {
                    earlier.push(image);
                    ("u", earlier.len() - 1)
                }
                None if take_one(&mut self.returned, &identity) => ("i", 0),
                None => continue,
            };
            ops.push(op);
            before.push((place, 0));
            after.push((0, row));
        }
        let (before, after) = (picked(&earlier, &before)?, picked(&[images(fields, rows)?], &after)?);
        Ok(Changes { ops: Arc::new(StringArray::from(ops)), before, after })
    }
}

fn take_one(counts: &mut Counts, identity: &Identity) -> bool {
    counts.get_mut(identity).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}

/// Takes all the rows after the commit, then all the rows before it. It holds the keys and the written rows.
pub(super) struct Diff {
    time: InstantTime,
    fields: Fields,
    /// How many rows were carried over, by key and sequence number. Inserts can leave a key with several.
    kept: Counts,
    /// Hashes of their values, if the table's rule blends.
    kept_values: Option<HashMap<Identity, Vec<u64>, FixedState>>,
    /// Hashes of their keys.
    kept_keys: HashSet<u64, FixedState>,
    altered: Images,
    /// Earlier rows that have gone while their keys stay. One that has come back may be their successor.
    displaced: BTreeMap<Box<str>, Vec<ArrayRef>>,
    /// The places in `written` of each key's rows that have not replaced an earlier one yet.
    unmatched: HashMap<Box<str>, Vec<(usize, usize)>, FixedState>,
    /// Images. The first array holds the null that stands for a deleted row.
    written: Vec<ArrayRef>,
    /// Whether each written row replaced an earlier one.
    is_update: Vec<Vec<bool>>,
}

impl Diff {
    pub(super) fn new(time: InstantTime, fields: &Fields, blends: bool) -> Self {
        let written = vec![new_null_array(&DataType::Struct(fields.clone()), 1)];
        let ((kept, kept_keys, unmatched, altered, displaced), kept_values) =
            (Default::default(), blends.then(Default::default));
        Self {
            time,
            fields: fields.clone(),
            kept,
            kept_values,
            kept_keys,
            altered,
            displaced,
            unmatched,
            written,
            is_update: vec![vec![true]],
        }
    }

    pub(super) fn add_after(&mut self, rows: &RecordBatch) -> Result<()> {
        let is_written = eq(rows.column(COMMIT_TIME), &StringArray::new_scalar(self.time)).map_err(Error::damaged)?;
        let hashes = self.hashes(rows)?;
        for (row, (identity, _)) in
            identities(rows).zip(&is_written).enumerate().filter(|(_, (_, it))| *it != Some(true))
        {
            if let Some(values) = &mut self.kept_values {
                values.entry(identity.clone()).or_default().push(hashes[row]);
            }
            self.kept_keys.insert(FixedState::default().hash_one(&identity.0));
            *self.kept.entry(identity).or_default() += 1;
        }
        let written = filter_record_batch(rows, &is_written).map_err(Error::damaged)?;
        for (row, key) in texts(&written, RECORD_KEY).enumerate() {
            self.unmatched.entry(key.into()).or_default().push((self.written.len(), row));
        }
        self.is_update.push(vec![false; written.num_rows()]);
        self.written.push(images(&self.fields, &written)?);
        Ok(())
    }

    /// The updates and deletes among `rows`.
    pub(super) fn compare_before(&mut self, rows: &RecordBatch) -> Result<Changes> {
        let (mut ops, mut before, mut after) = (Vec::new(), Vec::new(), Vec::new());
        let (images, hashes) = (images(&self.fields, rows)?, self.hashes(rows)?);
        for (row, identity) in identities(rows).enumerate() {
            if take_one(&mut self.kept, &identity) {
                if self.kept_values.as_ref().is_some_and(|values| !values[&identity].contains(&hashes[row])) {
                    self.altered.insert(identity, images.slice(row, 1));
                }
                continue;
            }
            let successor = self.unmatched.get_mut(&identity.0).and_then(Vec::pop);
            if successor.is_none() && self.kept_keys.contains(&FixedState::default().hash_one(&identity.0)) {
                self.displaced.entry(identity.0).or_default().push(images.slice(row, 1));
                continue;
            }
            let (op, place) = successor.map_or(("d", (0, 0)), |place| ("u", place));
            self.is_update[place.0][place.1] = true;
            ops.push(op);
            before.push((0, row));
            after.push(place);
        }
        let (before, after) = (picked(&[images], &before)?, picked(&self.written, &after)?);
        Ok(Changes { ops: Arc::new(StringArray::from(ops)), before, after })
    }

    /// Once all the earlier rows have been compared, takes the changes whose images need a second look at the later rows.
    pub(super) fn take_indirect(&mut self) -> Option<Indirect> {
        self.kept.retain(|_, count| *count > 0);
        let mut returned = Vec::from_iter(self.kept.iter_mut());
        returned.sort_unstable();
        for (identity, count) in returned {
            if let Some(image) = self.displaced.get_mut(&identity.0).and_then(Vec::pop) {
                self.altered.insert(identity.clone(), image);
                *count -= 1;
            }
        }
        let indirect =
            Indirect { returned: std::mem::take(&mut self.kept), altered: std::mem::take(&mut self.altered) };
        (!indirect.returned.is_empty() || !indirect.altered.is_empty()).then_some(indirect)
    }

    /// The deletes that were held back, and the inserts.
    pub(super) fn into_rest(mut self) -> impl Iterator<Item = Result<Changes>> {
        let deletes = std::mem::take(&mut self.displaced).into_values().flatten().map(Changes::deletes_of).map(Ok);
        let places = self.is_update.iter().enumerate().flat_map(|(array, is_update)| {
            is_update.iter().enumerate().filter(|(_, is_update)| !**is_update).map(move |(row, _)| (array, row))
        });
        let places: Vec<_> = places.collect();
        deletes.chain((0..places.len()).step_by(BATCH_ROWS).map(move |start| {
            picked(&self.written, &places[start..places.len().min(start + BATCH_ROWS)]).map(Changes::inserts_of)
        }))
    }

    /// One for the values of each row, or none if they cannot change unless the row is written.
    fn hashes(&self, rows: &RecordBatch) -> Result<Vec<u64>> {
        if self.kept_values.is_none() {
            return Ok(Vec::new());
        }
        let images = images(&self.fields, rows)?;
        let converter = RowConverter::new(vec![SortField::new(images.data_type().clone())]);
        let rows = converter.and_then(|converter| converter.convert_columns(&[images])).map_err(Error::damaged)?;
        Ok(rows.iter().map(|row| FixedState::default().hash_one(row)).collect())
    }
}

fn picked(arrays: &[ArrayRef], places: &[(usize, usize)]) -> Result<ArrayRef> {
    interleave(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)), places).map_err(Error::damaged)
}

fn identities(rows: &RecordBatch) -> impl Iterator<Item = Identity> {
    texts(rows, RECORD_KEY).map(Into::into).zip(texts(rows, SEQUENCE_NUMBER).map(Into::into))
}

fn texts(rows: &RecordBatch, column: usize) -> impl Iterator<Item = &str> {
    rows.column(column).as_string::<i32>().iter().map(Option::unwrap_or_default)
}

fn images(fields: &Fields, rows: &RecordBatch) -> Result<ArrayRef> {
    let columns = rows.columns()[FIRST_IMAGE_COLUMN..].to_vec();
    let images = StructArray::try_new_with_length(fields.clone(), columns, None, rows.num_rows());
    Ok(Arc::new(images.map_err(Error::damaged)?))
}
