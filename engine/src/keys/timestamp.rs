//! Partition values made from a time: the `hoodie.keygen.timebased.*` settings.

use arrow::array::{Array, AsArray, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Int64Type};
use chrono::{DateTime, FixedOffset};

use super::Settings;
use super::java_text::{TimestampText, java_text};
use super::joda::Pattern;
use crate::error::{Error, Result};
use crate::format::arrays::{cast_exactly, nanos_per};
use crate::zone::Zone;

const NANOS_PER_MILLI: i64 = 1_000_000;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const TYPES: &str = "DATE_STRING|UNIX_TIMESTAMP|EPOCHMILLISECONDS|EPOCHMICROSECONDS|SCALAR|MIXED";
/// Hudi files a null under the time one unit after the epoch.
const NULL_TIME: i64 = 1;

#[derive(Clone, Debug)]
pub(super) struct TimeFormat {
    /// The length of one unit of a number; absent when the input is text.
    unit_nanos: Option<i64>,
    input: Vec<Pattern>,
    input_zone: Option<Zone>,
    output: Pattern,
    output_zone: Option<Zone>,
}

impl TimeFormat {
    pub fn new(settings: Settings<'_>) -> Result<Self> {
        let get = |name: &str| {
            let value = settings(&format!("hoodie.keygen.timebased.{name}"));
            let value = value.or_else(|| settings(&format!("hoodie.deltastreamer.keygen.timebased.{name}")));
            value.filter(|value| !value.trim().is_empty())
        };
        let require = |name: &str| {
            get(name).ok_or_else(|| {
                let value = if name == "timestamp.type" { TYPES } else { "PATTERN" };
                Error::invalid(format!(
                    "a timestamp partition needs `--set hoodie.keygen.timebased.{name}={value}`, on the write or on `alter`"
                ))
            })
        };
        let zone = |name: &str| get("timezone").or_else(|| get(name)).map(|name| Zone::parse(name.trim())).transpose();

        let mut input = Vec::new();
        let unit_nanos = match require("timestamp.type")?.as_str() {
            "UNIX_TIMESTAMP" => Some(NANOS_PER_SECOND),
            "EPOCHMILLISECONDS" => Some(NANOS_PER_MILLI),
            "EPOCHMICROSECONDS" => Some(1_000),
            "SCALAR" => {
                Some(get("timestamp.scalar.time.unit").map_or(Ok(NANOS_PER_SECOND), |unit| scalar_unit(&unit))?)
            }
            "DATE_STRING" | "MIXED" => {
                let delimiter = get("input.dateformat.list.delimiter.regex").unwrap_or_else(|| ",".to_owned());
                let patterns = require("input.dateformat")?;
                for pattern in patterns.split(delimiter.trim().trim_start_matches('\\')) {
                    input.push(Pattern::new(pattern.trim())?);
                }
                None
            }
            other => return Err(Error::invalid(format!("unknown hoodie.keygen.timebased.timestamp.type `{other}`"))),
        };
        Ok(Self {
            unit_nanos,
            input,
            input_zone: zone("input.timezone")?,
            output: Pattern::new(&require("output.dateformat")?)?,
            output_zone: zone("output.timezone")?,
        })
    }

    /// Whether Hudi takes a zone from its JVM. Text that is read and printed in one zone is the same in all.
    pub fn assumes_zone(&self) -> bool {
        match self.unit_nanos {
            Some(_) => self.output_zone.is_none(),
            None => self.input_zone.is_none() && self.output_zone.is_some(),
        }
    }

    pub fn print(&self, column: &dyn Array, timestamps: TimestampText, jvm_zone: Zone) -> Result<StringArray> {
        let mut texts = StringBuilder::with_capacity(column.len(), column.len() * 10);
        let mut text = String::new();
        let mut append = |time: Option<DateTime<FixedOffset>>| {
            text.clear();
            self.output.print(&mut text, time?)?;
            texts.append_value(&text);
            Some(())
        };
        let unit_nanos = match column.data_type() {
            &DataType::Timestamp(unit, Some(_)) if timestamps != TimestampText::Number => Some(nanos_per(unit)),
            _ => self.unit_nanos,
        };
        if let Some(unit_nanos) = unit_nanos {
            for number in numbers(column)?.as_primitive::<Int64Type>() {
                let number = number.unwrap_or(NULL_TIME);
                let millis = i128::from(number) * i128::from(unit_nanos) / i128::from(NANOS_PER_MILLI);
                append(millis.try_into().ok().and_then(|millis| self.output_zone.unwrap_or(jvm_zone).at(millis)))
                    .ok_or_else(|| Error::invalid(format!("the time {number} is out of range; check its unit")))?;
            }
        } else {
            for value in &java_text(column, timestamps)? {
                append(self.parse(value, jvm_zone)).ok_or_else(|| {
                    let value = value.unwrap_or_default();
                    Error::invalid(format!("`{value}` does not match hoodie.keygen.timebased.input.dateformat"))
                })?;
            }
        }
        Ok(texts.finish())
    }

    fn parse(&self, text: Option<&str>, jvm_zone: Zone) -> Option<DateTime<FixedOffset>> {
        let input_zone = self.input_zone.or(self.output_zone.map(|_| jvm_zone)).unwrap_or(Zone::UTC);
        let Some(text) = text else {
            // Hudi passes the stand-in through the first pattern, which may cut it to a day.
            let mut stand_in = String::new();
            let zone = self.input_zone.or(self.output_zone).unwrap_or(Zone::UTC);
            self.input.first()?.print(&mut stand_in, zone.at(NULL_TIME)?)?;
            return self.parse(Some(&stand_in), jvm_zone);
        };
        let time = self.input.iter().find_map(|pattern| pattern.parse(text, input_zone))?;
        self.output_zone.or(self.input_zone).map_or(Some(time), |zone| zone.at(time.timestamp_millis()))
    }
}

fn numbers(column: &dyn Array) -> Result<arrow::array::ArrayRef> {
    // Spark SQL stores such a column as text, whatever type it was declared with.
    let problem = "hoodie.keygen.timebased.timestamp.type expects a number; a date needs DATE_STRING";
    cast_exactly(column, &DataType::Int64).map_err(|error| Error::invalid(error).context(problem))
}

fn scalar_unit(name: &str) -> Result<i64> {
    Ok(match name.to_ascii_uppercase().as_str() {
        "NANOSECONDS" => 1,
        "MICROSECONDS" => 1_000,
        "MILLISECONDS" => NANOS_PER_MILLI,
        "SECONDS" => NANOS_PER_SECOND,
        "MINUTES" => 60 * NANOS_PER_SECOND,
        "HOURS" => 3_600 * NANOS_PER_SECOND,
        "DAYS" => 86_400 * NANOS_PER_SECOND,
        _ => {
            return Err(Error::invalid(format!("unknown hoodie.keygen.timebased.timestamp.scalar.time.unit `{name}`")));
        }
    })
}
