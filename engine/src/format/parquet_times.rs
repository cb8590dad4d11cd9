//! Dates and times as Spark and Hive store them in Parquet: as INT96, and in the Julian calendar.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Date32Type, FieldRef, Schema, TimeUnit, TimestampMicrosecondType};
use chrono::NaiveDate;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaData;

use super::arrays::with_leaves;
use super::parquet_file::guarded;
use crate::{Error, Result};

/// 15 October 1582, in days since 1970.
const FIRST_GREGORIAN_DAY: i32 = -141_427;
/// Before 1900 Java's two calendars also disagree on the offsets of time zones.
const MICROS_OF_1900: i64 = -2_208_988_800_000_000;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The file's columns, with INT96 as instants in microseconds. The library's nanoseconds wrap outside 1677 to 2262.
pub fn typed(footer: Arc<ParquetMetaData>, options: ArrowReaderOptions) -> Result<ArrowReaderMetadata> {
    let plain = guarded(|| ArrowReaderMetadata::try_new(footer.clone(), options.clone()))?;
    if !has_int96(&footer) {
        return Ok(plain);
    }
    let mut leaves = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let mut retype = |_: &DataType| {
        (leaves.next() == Some(Type::INT96)).then(|| DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
    };
    let fields: Vec<_> = plain.schema().fields().iter().map(|field| with_leaves(field, &mut retype)).collect();
    guarded(|| ArrowReaderMetadata::try_new(footer, options.with_schema(Arc::new(Schema::new(fields)))))
}

fn has_int96(footer: &ParquetMetaData) -> bool {
    footer.file_metadata().schema_descr().columns().iter().any(|leaf| leaf.physical_type() == Type::INT96)
}

/// Which values of a file count their days before 1582 in the Julian calendar, as Spark 2 and its legacy mode do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calendar {
    has_julian_dates: bool,
    has_julian_instants: bool,
    was_written_in_utc: bool,
}

impl Calendar {
    /// By the entries that Spark puts in a footer.
    pub fn of(footer: &ParquetMetaData) -> Self {
        let entry = |name: &str| {
            let mut entries = footer.file_metadata().key_value_metadata()?.iter();
            let entry = entries.find(|entry| entry.key.strip_prefix("org.apache.spark.") == Some(name))?;
            Some(entry.value.as_deref().unwrap_or_default())
        };
        let Some(version) = entry("version") else { return Self::default() };
        let has_julian_dates = version < "3.0" || entry("legacyDateTime").is_some();
        let has_julian_int96 = version < "3.1" || entry("legacyINT96").is_some();
        Self {
            has_julian_dates,
            has_julian_instants: if has_int96(footer) { has_julian_int96 } else { has_julian_dates },
            was_written_in_utc: matches!(entry("timeZone"), Some("UTC" | "Etc/UTC" | "GMT" | "Z" | "+00:00")),
        }
    }

    /// Whether every stored value means what it says.
    pub fn is_gregorian(self) -> bool {
        !self.has_julian_dates && !self.has_julian_instants
    }

    /// `rows` with the years, months and days that their writer was given.
    pub fn rebase(self, rows: RecordBatch) -> Result<RecordBatch> {
        if self.is_gregorian() || rows.num_columns() == 0 {
            return Ok(rows);
        }
        let columns = rows.columns().iter().zip(rows.schema_ref().fields());
        let rebased = |(column, field): (_, &FieldRef)| {
            self.rebase_column(column).map_err(|error| error.context(format_args!("column {}", field.name())))
        };
        RecordBatch::try_new(rows.schema(), columns.map(rebased).collect::<Result<_>>()?).map_err(Error::damaged)
    }

    fn rebase_column(self, column: &ArrayRef) -> Result<ArrayRef> {
        Ok(match column.data_type() {
            DataType::Date32 if self.has_julian_dates => {
                Arc::new(column.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(gregorian_day)?)
            }
            stored @ DataType::Timestamp(_, zone @ Some(_)) if self.has_julian_instants => {
                let cast = |values: &dyn Array, to| arrow::compute::cast(values, to).map_err(Error::damaged);
                let in_micros = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
                let micros = cast(column, &in_micros)?;
                let micros = micros.as_primitive::<TimestampMicrosecondType>();
                let rebased = micros.try_unary::<_, TimestampMicrosecondType, _>(|it| self.gregorian_instant(it))?;
                cast(&rebased.with_timezone_opt(zone.clone()), stored)?
            }
            nested if nested.is_nested() => {
                let data = column.to_data();
                let children = data.child_data().iter().map(|child| self.rebase_column(&make_array(child.clone())));
                let children = children.map(|child| Ok(child?.to_data())).collect::<Result<_>>()?;
                make_array(data.into_builder().child_data(children).build().map_err(Error::damaged)?)
            }
            _ => column.clone(),
        })
    }

    fn gregorian_instant(self, micros: i64) -> Result<i64> {
        if micros >= MICROS_OF_1900 {
            return Ok(micros);
        }
        if !self.was_written_in_utc {
            return Err(Error::unsupported(
                "a time before 1900 in Spark's legacy calendar depends on its writer's time zone; rewrite the file with \
                 the rebase modes CORRECTED",
            ));
        }
        let day = gregorian_day(micros.div_euclid(MICROS_PER_DAY) as i32)?;
        Ok(i64::from(day) * MICROS_PER_DAY + micros.rem_euclid(MICROS_PER_DAY))
    }
}

/// The day that has in the Gregorian calendar the date that `day` has in the Julian one.
fn gregorian_day(day: i32) -> Result<i32> {
    if day >= FIRST_GREGORIAN_DAY {
        return Ok(day);
    }
    // Years start in March here, so that a leap day ends one. 1 March of the Julian year 0 is this long before 1970.
    let days = i64::from(day) + 719_470;
    let year = (4 * days + 3).div_euclid(1461);
    let day_of_year = days - (1461 * year).div_euclid(4);
    let march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    let march = march.ok_or_else(|| Error::damaged(format!("day {day} is out of range")))?;
    Ok(Date32Type::from_naive_date(march) + day_of_year as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_date() {
        for (stored, date) in [
            (-719_164, "0001-01-01"),
            (-354_280, "1000-01-01"),
            // The Gregorian year 1000 has no 29 February.
            (-354_221, "1000-03-01"),
            (-354_220, "1000-03-01"),
            (-141_428, "1582-10-04"),
            (-141_427, "1582-10-15"),
            (0, "1970-01-01"),
        ] {
            assert_eq!(gregorian_day(stored).unwrap(), Date32Type::from_naive_date(date.parse().unwrap()), "{date}");
        }
    }
}
