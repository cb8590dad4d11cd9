//! The columns of a table's files, in each of the forms that writing needs.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, StringBuilder, new_null_array};
use arrow::datatypes::{Field, Schema, SchemaRef};

use super::parquet_schema::ParquetLayout;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::schema::{add_meta_columns, add_operation, arrow_with_meta_columns, is_meta_column};
use crate::read::is_changelog;
use crate::timeline::InstantTime;
use crate::view::Snapshot;

/// The position of the record key in [`FileLayout::rows`].
pub(crate) const KEY_COLUMN: usize = 2;

pub(crate) struct FileLayout {
    /// What the writers take: commit time, sequence number, record key, then the data.
    /// The other two meta columns are the same throughout a file, and the writers fill them.
    pub rows: SchemaRef,
    /// All meta columns, then the data.
    pub(crate) stored: SchemaRef,
    /// The data alone, as Avro text.
    pub(crate) avro: String,
    pub(crate) parquet: ParquetLayout,
    /// Whether files hold the first four meta columns, or nulls in their place.
    pub(crate) has_meta: bool,
    /// Whether the table has further columns, which a log of these leaves as they are.
    pub(crate) is_partial: bool,
    /// Whether each row says, in a sixth meta column, what kind of change it is.
    pub(crate) is_changelog: bool,
}

impl FileLayout {
    /// `avro` is the schema that the commit records: no meta columns, and no partition columns if the table drops them.
    pub fn new(context: &Context, avro: &str) -> Result<Arc<Self>> {
        context.cache.derived_from(avro.as_bytes(), || Self::make(context, avro, false))
    }

    /// The layout that the next commit's files must have.
    pub async fn after(snapshot: &Snapshot, avro: &str) -> Result<Arc<Self>> {
        if !is_changelog(snapshot).await? {
            return Self::new(&snapshot.context, avro);
        }
        Self::make(&snapshot.context, avro, true).map(Arc::new)
    }

    pub fn partial(context: &Context, avro: &str) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { is_partial: true, ..Self::make(context, avro, false)? }))
    }

    /// [`Self::stored`] as Avro text.
    pub(crate) fn stored_avro(&self) -> Result<String> {
        if self.is_changelog { add_meta_columns(&add_operation(&self.avro)?) } else { add_meta_columns(&self.avro) }
    }

    fn make(context: &Context, avro: &str, is_changelog: bool) -> Result<Self> {
        let data = if is_changelog { context.columns_of(&add_operation(avro)?) } else { context.columns_of(avro) }?;
        let stored = arrow_with_meta_columns(&data);
        let carried = stored.fields()[..=KEY_COLUMN].iter();
        let data_fields = data.fields().iter().filter(|field| !is_meta_column(field.name()));
        Ok(Self {
            rows: Arc::new(Schema::new(carried.chain(data_fields).cloned().collect::<Vec<_>>())),
            parquet: ParquetLayout::new(&stored, avro)?,
            stored: Arc::new(stored),
            avro: avro.to_owned(),
            has_meta: context.config.populate_meta_fields,
            is_partial: false,
            is_changelog,
        })
    }

    /// The columns of [`Self::rows`], found by name in a batch that may have more.
    pub(crate) fn select(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if batch.schema_ref() == &self.rows {
            return Ok(batch.clone());
        }
        let find = |field: &Arc<Field>| {
            let column = batch.column_by_name(field.name()).cloned();
            column.ok_or_else(|| Error::invalid(format!("the rows to write lack column `{}`", field.name())))
        };
        let columns = self.rows.fields().iter().map(find).collect::<Result<_>>()?;
        RecordBatch::try_new(self.rows.clone(), columns).map_err(Error::invalid)
    }

    /// The columns of [`Self::stored`] for `rows`. `repeat` makes a column of one text.
    pub(crate) fn stored_columns(
        &self,
        rows: &RecordBatch,
        [partition, file_name, operation]: [&str; 3],
        repeat: impl Fn(&str) -> ArrayRef,
    ) -> Vec<ArrayRef> {
        let (carried, data) = rows.columns().split_at(KEY_COLUMN + 1);
        let mut columns: Vec<ArrayRef> = carried.iter().cloned().chain([repeat(partition)]).collect();
        if !self.has_meta {
            columns.iter_mut().for_each(|column| *column = new_null_array(column.data_type(), rows.num_rows()));
        }
        columns.push(repeat(file_name));
        columns.extend(self.is_changelog.then(|| repeat(operation)));
        columns.extend_from_slice(data);
        columns
    }
}

/// Gives the new rows of one task their commit time and sequence numbers.
pub(crate) struct Stamp {
    layout: Arc<FileLayout>,
    time: InstantTime,
    /// The next sequence number, kept as text: counting in place is quicker than printing each one.
    seqno: String,
    prefix_length: usize,
    next: u64,
    /// In a keyless table the sequence number is also the key.
    is_keyless: bool,
}

impl Stamp {
    pub fn new(layout: Arc<FileLayout>, time: InstantTime, task: usize, is_keyless: bool) -> Self {
        let prefix = format!("{time}_{task}_");
        Self { layout, time, prefix_length: prefix.len(), seqno: prefix, next: 0, is_keyless }
    }

    /// Turns staged rows, which are a key and the data, into [`FileLayout::rows`].
    pub fn apply(&mut self, staged: &RecordBatch) -> Result<RecordBatch> {
        let count = staged.num_rows();
        let mut seqnos = StringBuilder::with_capacity(count, count * (self.prefix_length + 8));
        for _ in 0..count {
            self.advance();
            seqnos.append_value(&self.seqno);
        }
        let seqnos: ArrayRef = Arc::new(seqnos.finish());
        let mut columns: Vec<ArrayRef> = vec![Arc::new(StringArray::new_repeated(self.time, count)), seqnos.clone()];
        columns.extend_from_slice(staged.columns());
        if self.is_keyless {
            columns[KEY_COLUMN] = seqnos;
        }
        RecordBatch::try_new(self.layout.rows.clone(), columns).map_err(Error::invalid)
    }

    fn advance(&mut self) {
        match (self.next % 10) as u8 {
            0 => {
                self.seqno.truncate(self.prefix_length);
                let _ = write!(self.seqno, "{}", self.next);
            }
            digit => {
                self.seqno.pop();
                self.seqno.push(char::from(b'0' + digit));
            }
        }
        self.next += 1;
    }
}
