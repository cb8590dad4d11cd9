//! Column values as Java prints them, since record keys and partition paths are that text.

use std::fmt::{LowerExp, Write};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder, make_array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type,
    TimeUnit,
};
use chrono::{DateTime, NaiveDate};

use crate::error::{Error, Result};
use crate::format::arrays::nanos_per;

/// How a timestamp prints. Hudi's writers differ, and a table does not record which one wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimestampText {
    /// The stored number.
    Number,
    /// `java.sql.Timestamp` in UTC, cut to milliseconds: "consistent logical timestamps".
    Millis,
    /// `java.sql.Timestamp` in UTC, with every digit: Spark's row writer.
    Exact,
}

/// Finds the column at a dotted `path`. A row is null where any struct above it is.
pub(crate) fn column_at(rows: &RecordBatch, path: &str) -> Result<ArrayRef> {
    if let Some(column) = rows.column_by_name(path) {
        return Ok(column.clone());
    }
    let missing = || Error::invalid(format!("the input has no column `{path}`"));
    let mut names = path.split('.');
    let mut column = names.next().and_then(|name| rows.column_by_name(name)).ok_or_else(missing)?.clone();
    for name in names {
        let child = column.as_struct_opt().and_then(|parent| parent.column_by_name(name)).ok_or_else(missing)?;
        let nulls = NullBuffer::union(column.nulls(), child.nulls());
        column = make_array(child.to_data().into_builder().nulls(nulls).build().map_err(Error::invalid)?);
    }
    Ok(column)
}

/// Prints each value of `column`. Nulls stay null.
pub(crate) fn java_text(column: &dyn Array, timestamps: TimestampText) -> Result<StringArray> {
    use DataType::*;
    let cast_to = |to: &DataType| cast(column, to).map_err(Error::invalid);
    match column.data_type() {
        Utf8 => Ok(column.as_string().clone()),
        Null | Boolean | LargeUtf8 | Utf8View => Ok(cast_to(&Utf8)?.as_string().clone()),
        integer if integer.is_integer() => Ok(cast_to(&Utf8)?.as_string().clone()),
        Dictionary(_, values) => java_text(&cast_to(values)?, timestamps),
        Float32 => print_each::<Float32Type>(column, |out, value| print_float(out, value, value.into())),
        Float64 => print_each::<Float64Type>(column, |out, value| print_float(out, value, value)),
        &Decimal128(_, scale) => print_each::<Decimal128Type>(column, |out, value| print_decimal(out, value, scale)),
        &Decimal256(_, scale) => print_each::<Decimal256Type>(column, |out, value| print_decimal(out, value, scale)),
        Date32 => print_each::<Date32Type>(column, print_date),
        // Hudi prints a timestamp without a zone as a number under every setting.
        &Timestamp(unit, Some(_)) if timestamps != TimestampText::Number => {
            print_each::<Int64Type>(&cast_to(&Int64)?, |out, value| print_timestamp(out, value, unit, timestamps))
        }
        Timestamp(..) | Time64(_) => java_text(&cast_to(&Int64)?, timestamps),
        Time32(_) => java_text(&cast_to(&Int32)?, timestamps),
        FixedSizeBinary(_) => {
            let signed = |bytes: &[u8]| format!("{:?}", bytes.iter().map(|&byte| byte as i8).collect::<Vec<_>>());
            Ok(column.as_fixed_size_binary().iter().map(|bytes| bytes.map(signed)).collect())
        }
        other => Err(Error::invalid(format!("a value of type {other} has no text that Hudi's writers agree on"))),
    }
}

fn print_each<T: ArrowPrimitiveType>(
    column: &dyn Array,
    print: impl Fn(&mut String, T::Native) -> Option<()>,
) -> Result<StringArray> {
    let mut texts = StringBuilder::with_capacity(column.len(), column.len() * 12);
    let mut text = String::new();
    for value in column.as_primitive::<T>() {
        let Some(value) = value else {
            texts.append_null();
            continue;
        };
        text.clear();
        print(&mut text, value).ok_or_else(|| Error::invalid(format!("the value {value:?} is out of range")))?;
        texts.append_value(&text);
    }
    Ok(texts.finish())
}

/// `Double.toString`: plain from 0.001 up to ten million, else scientific, and always with a fraction.
fn print_float<F: LowerExp + std::fmt::Display>(out: &mut String, value: F, wide: f64) -> Option<()> {
    if wide.is_nan() {
        out.push_str("NaN");
    } else if wide.is_infinite() {
        out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        write!(out, "{value}").ok()?;
        if !out.contains('.') {
            out.push_str(".0");
        }
    } else {
        write!(out, "{value:e}").ok()?;
        if !out.contains('.') {
            // Java gives at least two digits, the nearest ones: 4.9E-324, not 5.0E-324.
            out.clear();
            write!(out, "{value:.1e}").ok()?;
        }
        out.make_ascii_uppercase();
    }
    Some(())
}

/// `BigDecimal.toString`: plain unless the scale is negative or the value is below 0.000001.
fn print_decimal(out: &mut String, unscaled: impl std::fmt::Display, scale: i8) -> Option<()> {
    write!(out, "{unscaled}").ok()?;
    let start = usize::from(out.starts_with('-'));
    let digits = out.len() - start;
    let exponent = digits as i32 - 1 - i32::from(scale);
    if scale < 0 || exponent < -6 {
        if digits > 1 {
            out.insert(start + 1, '.');
        }
        write!(out, "E{exponent:+}").ok()?;
    } else if scale > 0 {
        for _ in digits..=scale as usize {
            out.insert(start, '0');
        }
        out.insert(out.len() - scale as usize, '.');
    }
    Some(())
}

fn print_date(out: &mut String, days: i32) -> Option<()> {
    write!(out, "{}", NaiveDate::from_epoch_days(days)?).ok()
}

/// `java.sql.Timestamp.toString`: the fraction loses its trailing zeros but keeps one digit.
fn print_timestamp(out: &mut String, value: i64, unit: TimeUnit, form: TimestampText) -> Option<()> {
    let nanos = i128::from(value) * i128::from(nanos_per(unit));
    let nanos = if form == TimestampText::Millis { nanos / 1_000_000 * 1_000_000 } else { nanos };
    let time = DateTime::from_timestamp(nanos.div_euclid(1_000_000_000).try_into().ok()?, 0)?;
    write!(out, "{}.{:09}", time.naive_utc(), nanos.rem_euclid(1_000_000_000)).ok()?;
    out.truncate(out.trim_end_matches('0').len());
    if out.ends_with('.') {
        out.push('0');
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        BinaryArray, Date32Array, Decimal128Array, Float32Array, Float64Array, TimestampMicrosecondArray,
    };

    use super::*;

    fn printed(column: &dyn Array, timestamps: TimestampText) -> Vec<String> {
        java_text(column, timestamps).unwrap().iter().map(|text| text.unwrap().to_owned()).collect()
    }

    #[test]
    fn floats_switch_notation_where_java_does() {
        let doubles = [1.0, -0.0, 0.001, 0.00099, 9999999.5, 1e7, 1.25e300, 5e-324, f64::NAN, f64::NEG_INFINITY];
        assert_eq!(
            printed(&Float64Array::from(doubles.to_vec()), TimestampText::Number),
            ["1.0", "-0.0", "0.001", "9.9E-4", "9999999.5", "1.0E7", "1.25E300", "4.9E-324", "NaN", "-Infinity"]
        );
        let floats = Float32Array::from(vec![0.1, 0.001, 3e10, 1e-45]);
        assert_eq!(printed(&floats, TimestampText::Number), ["0.1", "0.001", "3.0E10", "1.4E-45"]);
    }

    #[test]
    fn decimals_keep_their_scale() {
        let cases = [
            (1250, 2, "12.50"),
            (-1, 2, "-0.01"),
            (0, 2, "0.00"),
            (7, 0, "7"),
            (1, 6, "0.000001"),
            (-12, 8, "-1.2E-7"),
            (0, 10, "0E-10"),
        ];
        for (unscaled, scale, text) in cases {
            let column = Decimal128Array::from(vec![unscaled]).with_precision_and_scale(20, scale).unwrap();
            assert_eq!(printed(&column, TimestampText::Number), [text]);
        }
    }

    #[test]
    fn dates_and_timestamps_have_each_of_their_forms() {
        let dates = Date32Array::from(vec![19787, -1, 2_932_897]);
        assert_eq!(printed(&dates, TimestampText::Number), ["2024-03-05", "1969-12-31", "+10000-01-01"]);
        let times = TimestampMicrosecondArray::from(vec![1709618828000000, 1709618828120450]).with_timezone("UTC");
        assert_eq!(printed(&times, TimestampText::Number), ["1709618828000000", "1709618828120450"]);
        assert_eq!(printed(&times, TimestampText::Millis), ["2024-03-05 06:07:08.0", "2024-03-05 06:07:08.12"]);
        assert_eq!(printed(&times, TimestampText::Exact), ["2024-03-05 06:07:08.0", "2024-03-05 06:07:08.12045"]);
    }

    #[test]
    fn bytes_are_refused_since_java_prints_the_buffer_not_its_content() {
        assert!(java_text(&BinaryArray::from(vec![&b"a"[..]]), TimestampText::Number).is_err());
    }
}
