//! Findings about what a base file claims of its rows. Readers and indexes skip the file, or believe a key, on that word.

use arrow::array::{Array, ArrayRef, AsArray, Datum, RecordBatch, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::cmp::{gt, lt};
use arrow::datatypes::{DataType, Float64Type};
use bytes::Bytes;
use drawstring::Result;
use drawstring::format::bloom::{
    BloomFilter, FILTER_KEY, MAX_RECORD_KEY, MIN_RECORD_KEY, OLD_FILTER_KEY, TYPE_CODE_KEY,
};
use drawstring::format::parquet_file::{ParquetFile, guarded};
use drawstring::format::schema::{COMMIT_TIME, RECORD_KEY, avro_to_arrow};
use drawstring_model::stored::Name;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::meta_columns::{MetaColumns, texts};
use super::{Audit, BATCH_ROWS, Cause, Faults};
use crate::lift::time_of;

const AVRO_SCHEMA_KEY: &str = "parquet.avro.schema";

impl Audit<'_> {
    pub(super) fn check_base_file(&self, name: &Name, bytes: Bytes, faults: &mut Faults) -> Result<()> {
        let file = ParquetFile::open(bytes)?;
        self.check_columns(name, name.time, file.schema(), false, faults);
        faults.add(Cause::WrongColumnType, other_avro_schema(&file));
        let index = KeyIndex::of(&file);
        let error = index.as_ref().err().map(|error| format!("has a bloom filter that does not decode: {error}"));
        faults.add(Cause::FooterHidesKey, error);
        let (mut meta_columns, mut changed) = (MetaColumns::new(self, name, name.time), 0);
        for group in 0..file.metadata().num_row_groups() {
            let mut columns = statistics(&file, group)?;
            for rows in file.read(None, Some(vec![group]), BATCH_ROWS)? {
                let rows = rows?;
                meta_columns.check(&rows, faults)?;
                faults.add(Cause::FooterHidesKey, index.as_ref().ok().and_then(|index| index.hidden_key(&rows)));
                columns.iter_mut().for_each(|column| faults.add(Cause::WrongStatistics, column.take(&rows)));
                changed += texts(&rows, COMMIT_TIME).filter(|time| time.and_then(time_of) == Some(name.time)).count();
            }
            faults.add(Cause::WrongStatistics, columns.iter().find_map(Statistics::wrong_null_count));
        }
        faults.add(Cause::WrongCounts, self.wrong_base_counts(name, file.rows(), changed));
        Ok(())
    }
}

fn footer_entry<'a>(file: &'a ParquetFile, key: &str) -> Option<&'a str> {
    file.metadata().file_metadata().key_value_metadata()?.iter().find(|entry| entry.key == key)?.value.as_deref()
}

/// Hudi's Avro reader decodes a file by that schema, where there is one.
fn other_avro_schema(file: &ParquetFile) -> Option<String> {
    let stated = avro_to_arrow(footer_entry(file, AVRO_SCHEMA_KEY)?).ok()?;
    let absent = file.schema().fields().iter().find(|field| stated.field_with_name(field.name()).is_err())?;
    Some(format!("has the column {}, which its own {AVRO_SCHEMA_KEY} lacks", absent.name()))
}

/// What a footer says of the record keys.
struct KeyIndex<'a> {
    filter: Option<BloomFilter>,
    range: Option<(&'a str, &'a str)>,
}

impl<'a> KeyIndex<'a> {
    fn of(file: &'a ParquetFile) -> Result<Self> {
        let value = |key| footer_entry(file, key);
        let filter =
            value(FILTER_KEY).or(value(OLD_FILTER_KEY)).map(|it| BloomFilter::decode(it, value(TYPE_CODE_KEY)));
        Ok(Self { filter: filter.transpose()?, range: value(MIN_RECORD_KEY).zip(value(MAX_RECORD_KEY)) })
    }

    fn hidden_key(&self, rows: &RecordBatch) -> Option<String> {
        texts(rows, RECORD_KEY).flatten().find_map(|key| {
            // Hudi's writers order keys by their bytes or as Java does.
            let is_within = |(least, most): (&str, &str)| {
                let in_order = |one: &str, other: &str| one.encode_utf16().le(other.encode_utf16());
                (least..=most).contains(&key) || (in_order(least, key) && in_order(key, most))
            };
            match &self.filter {
                Some(filter) if !filter.may_contain(key) => {
                    Some(format!("has the key {key:?}, which its bloom filter denies"))
                }
                _ => self
                    .range
                    .filter(|it| !is_within(*it))
                    .map(|it| format!("has the key {key:?}, outside its range {it:?}")),
            }
        })
    }
}

/// What a row group's statistics say of one column, and the nulls found so far.
struct Statistics {
    column: String,
    bounds: [Scalar<ArrayRef>; 2],
    stated_nulls: Option<u64>,
    nulls: u64,
}

/// Old writers compared text by signed bytes, and nothing orders the 96 bits of an old timestamp.
fn statistics(file: &ParquetFile, group: usize) -> Result<Vec<Statistics>> {
    let (group, columns) = (file.metadata().row_group(group), file.metadata().file_metadata().schema_descr());
    let of_column = |name: &String| {
        let chunk = group.columns().iter().find(|chunk| chunk.column_path().parts() == [name.as_str()])?;
        let is_ordered = chunk.column_type() != parquet::basic::Type::INT96;
        let stated_nulls = chunk.statistics().filter(|it| is_ordered && !it.is_min_max_deprecated())?.null_count_opt();
        Some(guarded(|| {
            let converter = StatisticsConverter::try_new(name, file.schema(), columns)?;
            let bounds = [converter.row_group_mins([group])?, converter.row_group_maxes([group])?].map(Scalar::new);
            Ok::<_, parquet::errors::ParquetError>(Statistics { column: name.clone(), bounds, stated_nulls, nulls: 0 })
        }))
    };
    let fields = file.schema().fields().iter().filter(|it| !it.data_type().is_nested() && !it.data_type().is_null());
    fields.filter_map(|field| of_column(field.name())).collect()
}

impl Statistics {
    fn take(&mut self, rows: &RecordBatch) -> Option<String> {
        let (column, [least, most]) = (rows.column_by_name(&self.column)?, &self.bounds);
        self.nulls += column.null_count() as u64;
        let is_beyond = match column.data_type() {
            DataType::Float32 | DataType::Float64 => is_float_beyond(column, &self.bounds),
            _ => [lt(column, least), gt(column, most)].into_iter().flatten().any(|rows| rows.true_count() > 0),
        };
        is_beyond.then(|| format!("has a value of {} outside the bounds of its statistics", self.column))
    }

    fn wrong_null_count(&self) -> Option<String> {
        let (stated, Self { column, nulls, .. }) = (self.stated_nulls.filter(|it| *it != self.nulls)?, self);
        Some(format!("has {nulls} nulls in {column}, and its statistics count {stated}"))
    }
}

/// Writers differ on NaN and on the sign of zero, and Arrow's comparisons order both.
fn is_float_beyond(column: &ArrayRef, bounds: &[Scalar<ArrayRef>; 2]) -> bool {
    let numbers = |array: &dyn Array| {
        let doubles = cast(array, &DataType::Float64);
        doubles.map(|it| Vec::from_iter(it.as_primitive::<Float64Type>().iter().flatten())).unwrap_or_default()
    };
    let [least, most] = bounds.each_ref().map(|bound| numbers(bound.get().0).pop().unwrap_or(f64::NAN));
    numbers(column).into_iter().any(|number| number < least || number > most)
}
