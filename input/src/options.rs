//! The flags that settle how input is read.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, TimeUnit};
use clap::{Args, FromArgMatches, ValueEnum};
use encoding_rs::Encoding;

use super::dates::DateOrder;
use super::numbers::DecimalMark;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum InputFormat {
    /// Delimited text
    Csv,
    /// Text delimited by tabs
    Tsv,
    /// An array of objects
    Json,
    /// One JSON object a line
    Jsonl,
    /// Apache Parquet
    Parquet,
    /// An Arrow IPC file or stream
    Arrow,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Input")]
pub struct InputOptions {
    /// The format of every input [default: by content, then by extension]
    #[arg(long, value_name = "FORMAT")]
    pub input_format: Option<InputFormat>,
    /// The encoding of text without a byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The character between fields, or `tab` [default: detected]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// The line that holds the column names [default: detected]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub header_line: Option<u64>,
    /// Column names for files that have none
    #[arg(long, value_name = "NAME,..", value_delimiter = ',', conflicts_with = "header_line")]
    pub header: Vec<String>,
    /// Leave out this many rows below the header, such as a row of units
    #[arg(long, value_name = "N")]
    pub skip_rows: Option<usize>,
    /// Leave out this many rows at the end, such as a row of totals
    #[arg(long, value_name = "N")]
    pub skip_footer: Option<usize>,
    /// Whether dates like 01/02/2024 have the day or the month first
    #[arg(long, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The zone of times that have no offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = str::parse::<Tz>)]
    pub timezone: Option<Tz>,
    /// Numbers are written like 1.234,5
    #[arg(long, conflicts_with = "decimal_point")]
    pub decimal_comma: bool,
    /// Numbers are written like 1,234.5
    #[arg(long)]
    pub decimal_point: bool,
    /// Text that stands for null in every column of a CSV or TSV file
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub null: Vec<String>,
    /// A column's type: string, boolean, int, long, float, double, decimal(P,S), date, timestamp or binary
    #[arg(long, value_name = "NAME=TYPE", value_parser = parse_column_type)]
    pub column_type: Vec<(String, DataType)>,
    /// Leave out columns that the table lacks, instead of adding them
    #[arg(long)]
    pub ignore_new_columns: bool,
    /// Write null for the table's columns that a file lacks, instead of refusing it
    #[arg(long)]
    pub null_missing_columns: bool,
}

impl InputOptions {
    /// From the command's flags, such as `--delimiter=;`.
    pub fn from_flags(flags: impl IntoIterator<Item = String>) -> crate::Result<Self> {
        let command = Self::augment_args(clap::Command::new("input").no_binary_name(true).disable_help_flag(true));
        let parsed = command.try_get_matches_from(flags).and_then(|matches| Self::from_arg_matches(&matches));
        let summary = |text: String| text.split("\n\n").next().unwrap_or_default().replacen("error: ", "", 1);
        parsed.map_err(|error| crate::invalid(summary(error.to_string()).trim_end()))
    }

    pub fn decimal_mark(&self) -> Option<DecimalMark> {
        self.decimal_comma.then_some(DecimalMark::Comma).or(self.decimal_point.then_some(DecimalMark::Point))
    }
}

/// The type of an inferred timestamp, which is also Spark's.
pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("try utf-8, utf-16le, windows-1252, shift_jis or gbk")
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("give one ASCII character, or `tab`"),
    }
}

/// Reads `NAME=TYPE`.
pub fn parse_column_type(text: &str) -> Result<(String, DataType), String> {
    let (name, type_name) = text.rsplit_once('=').ok_or("write it as NAME=TYPE")?;
    let data_type = match type_name.trim().to_ascii_lowercase().as_str() {
        "string" | "text" => DataType::Utf8,
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" | "bigint" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "date" => DataType::Date32,
        "timestamp" => timestamp_type(),
        "binary" => DataType::Binary,
        other => parse_decimal_type(other).ok_or_else(|| format!("`{type_name}` is not a type; see --help"))?,
    };
    Ok((name.to_owned(), data_type))
}

fn parse_decimal_type(text: &str) -> Option<DataType> {
    let (precision, scale) = text.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
    let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
    ((1..=38).contains(&precision) && scale <= precision).then_some(DataType::Decimal128(precision, scale as i8))
}
