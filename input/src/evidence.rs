//! What a column's values say about its type, gathered over the whole input in constant space.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use chrono::Timelike;
use drawstring::format::moment::Moment;
use drawstring::format::schema::map_type;

use super::dates::{DateOrder, ORDER_NEEDED, proven_order};
use super::json::Json;
use super::names::{self, NameIndex, quoted};
use super::numbers::{self, DOUBLE_DIGITS, Number};
use super::options::timestamp_type;
use super::scalars::{self, MARK_NEEDED, Notation};
use crate::{Result, invalid};

pub const FIELDS_MAX: usize = 10_000;
/// Objects with more keys between them are a map. As a struct, each row would have a value for every key.
const KEYS_MAX: usize = 1000;
/// Every number of this many digits fits a long.
const LONG_DIGITS: usize = 18;
const DECIMAL_DIGITS: usize = 38;

/// Where a value stands in the input.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub file: &'a str,
    pub line: u64,
    /// Files with semicolons come from places where a point may mark thousands.
    pub has_semicolons: bool,
}

/// The first value of its kind, for messages.
#[derive(Clone, Debug)]
pub struct Example {
    pub file: String,
    pub line: u64,
    text: String,
}

impl Example {
    pub fn describe(&self, column: &str) -> String {
        format!("{}: line {}, column {column}: {}", self.file, self.line, self.text)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Boolean,
    Whole,
    Fractional,
    /// `1.234` in a file with semicolons.
    PerhapsGrouped,
    /// `NaN` or `12E3`: a number only in the company of others.
    PerhapsCode,
    /// `1,5`, with no decimal mark given.
    LocalNumber,
    Date,
    Timestamp,
    /// Digits that are no quantity, such as `007`.
    Digits,
    /// A number with a currency or percent sign.
    Amount,
    Text,
    List,
    Object,
}

const KIND_COUNT: usize = Kind::Object as usize + 1;
const NUMBERS: [Kind; 5] = [Kind::Whole, Kind::Fractional, Kind::PerhapsGrouped, Kind::PerhapsCode, Kind::LocalNumber];
const MOMENTS: [Kind; 2] = [Kind::Date, Kind::Timestamp];

#[derive(Default)]
pub struct Evidence {
    counts: [u64; KIND_COUNT],
    examples: [Option<Example>; KIND_COUNT],
    whole_digits_max: usize,
    scale_max: usize,
    exceeds_double: bool,
    exceeds_long: bool,
    has_exponent: bool,
    /// The first `NA` or `None`. Among numbers it is null, and among text it is text.
    null_or_word: Option<Example>,
    has_empty_text: bool,
    open_date: Option<Example>,
    proves_day_first: bool,
    proves_month_first: bool,
    items: Option<Box<Evidence>>,
    fields: Vec<(String, Evidence)>,
    field_index: NameIndex,
    /// The fields that the table has here.
    known_index: Option<NameIndex>,
}

fn example(text: &str, place: Place) -> Example {
    Example { file: place.file.to_owned(), line: place.line, text: quoted(text) }
}

/// Whether it, or a part of it, has no type yet.
pub fn is_untyped(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| is_untyped(field.data_type())),
        DataType::List(item) | DataType::Map(item, _) => is_untyped(item.data_type()),
        leaf => leaf.is_null(),
    }
}

impl Evidence {
    fn note(&mut self, kind: Kind, text: &str, place: Place) {
        self.counts[kind as usize] += 1;
        self.examples[kind as usize].get_or_insert_with(|| example(text, place));
    }

    fn count(&self, kinds: &[Kind]) -> u64 {
        kinds.iter().map(|&kind| self.counts[kind as usize]).sum()
    }

    /// How many values are not null.
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn has_fractions(&self) -> bool {
        self.count(&[Kind::Fractional, Kind::PerhapsGrouped, Kind::PerhapsCode]) > 0
    }

    /// Observes a CSV field, which could be anything.
    pub fn observe_field(&mut self, text: &str, place: Place, notation: &Notation) {
        let text = text.trim();
        let kind = if let Some(plain) = numbers::normalize(text, notation.mark) {
            let Some(number) = Number::parse(&plain) else { return };
            let is_whole = number.fraction.is_none() && number.exponent.is_none();
            let has_leading_zero = number.whole.len() > 1 && number.whole.starts_with('0');
            if has_leading_zero || is_whole && (text.starts_with('+') || number.whole.len() > LONG_DIGITS) {
                Kind::Digits
            } else if number.fraction.is_none() && !is_whole && !plain.contains(['+', '-']) {
                self.measure(&number);
                Kind::PerhapsCode
            } else if place.has_semicolons && notation.mark.is_none() && number.could_be_grouped() {
                self.measure(&number);
                Kind::PerhapsGrouped
            } else {
                self.measure(&number)
            }
        } else if scalars::is_missing(text) {
            self.has_empty_text |= text.is_empty();
            if ["na", "none"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
                self.null_or_word.get_or_insert_with(|| example(text, place));
            }
            return;
        } else if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            Kind::Boolean
        } else if numbers::is_nan_or_infinity(text) {
            self.has_exponent = true;
            Kind::PerhapsCode
        } else if let Some(kind) = self.moment_kind(text, place) {
            kind
        } else if self.count(&[Kind::Text]) < 2 && numbers::is_local(text) {
            Kind::LocalNumber
        } else if self.count(&[Kind::Text]) == 0 && numbers::is_amount(text) {
            Kind::Amount
        } else {
            Kind::Text
        };
        self.note(kind, text, place);
    }

    /// Observes a JSON value, whose strings can be dates but are never numbers.
    pub fn observe_json(&mut self, value: &Json, place: Place) -> Result<()> {
        match value {
            Json::Null => {}
            Json::Literal(text) => {
                let kind = match Number::parse(text) {
                    Some(number) => self.measure(&number),
                    None if numbers::is_nan_or_infinity(text) => {
                        self.has_exponent = true;
                        Kind::Fractional
                    }
                    None => Kind::Boolean,
                };
                self.note(kind, text, place);
            }
            Json::Text(text) => {
                let kind = self.moment_kind(text, place).unwrap_or(Kind::Text);
                self.note(kind, text, place);
            }
            Json::Array(items) => {
                self.note(Kind::List, "[…]", place);
                let evidence = self.items.get_or_insert_default();
                items.iter().try_for_each(|item| evidence.observe_json(item, place))?;
            }
            Json::Object(members) => {
                self.note(Kind::Object, "{…}", place);
                members.iter().try_for_each(|(key, value)| self.field(key, place)?.observe_json(value, place))?;
            }
        }
        Ok(())
    }

    /// Observes what a value has beyond the fields of its type.
    pub fn observe_new_fields(&mut self, value: &Json, known: &DataType, place: Place) -> Result<()> {
        match (value, known) {
            (_, DataType::Null) => self.observe_json(value, place),
            (Json::Array(items), DataType::List(item)) => {
                let evidence = self.items.get_or_insert_default();
                items.iter().try_for_each(|value| evidence.observe_new_fields(value, item.data_type(), place))
            }
            (Json::Object(members), DataType::Map(entry, _)) => {
                let DataType::Struct(pair) = entry.data_type() else { return Ok(()) };
                let evidence = self.items.get_or_insert_default();
                members.iter().try_for_each(|(_, value)| evidence.observe_new_fields(value, pair[1].data_type(), place))
            }
            (Json::Object(members), DataType::Struct(fields)) => {
                let index = self.known_index.take().unwrap_or_else(|| NameIndex::of(fields.iter().map(|it| it.name())));
                let observed = members.iter().try_for_each(|(key, value)| match index.find(key) {
                    Some(position)
                        if !fields[position].data_type().is_nested() && !fields[position].data_type().is_null() =>
                    {
                        Ok(())
                    }
                    Some(position) => {
                        let field = &fields[position];
                        self.field(field.name(), place)?.observe_new_fields(value, field.data_type(), place)
                    }
                    None => self.field(key, place)?.observe_json(value, place),
                });
                self.known_index = Some(index);
                observed
            }
            _ => Ok(()),
        }
    }

    /// `known` with the fields that [`Self::observe_new_fields`] has met.
    pub fn extend(&self, known: &DataType, column: &str, notation: &Notation) -> Result<DataType, String> {
        let extended = |evidence: &Self, field: &FieldRef| {
            let data_type = evidence.extend(field.data_type(), column, notation)?;
            Ok::<_, String>(Arc::new(Field::clone(field).with_data_type(data_type)))
        };
        Ok(match (known, &self.items) {
            (DataType::Null, _) => self.infer(column, notation)?,
            (DataType::List(item), Some(items)) => DataType::List(extended(items, item)?),
            (DataType::Map(entry, _), Some(items)) => match entry.data_type() {
                DataType::Struct(pair) => {
                    map_type(extended(items, &pair[1])?.data_type().clone(), pair[1].is_nullable())
                }
                _ => known.clone(),
            },
            (DataType::Struct(known), _) => {
                let mut fields = known.to_vec();
                for (name, evidence) in &self.fields {
                    match known.find(name) {
                        Some((position, field)) => fields[position] = extended(evidence, field)?,
                        None => {
                            let data_type = evidence.infer(&format!("{column}.{name}"), notation)?;
                            fields.push(Arc::new(Field::new(name, data_type, true)));
                        }
                    }
                }
                DataType::Struct(fields.into())
            }
            _ => known.clone(),
        })
    }

    fn field(&mut self, key: &str, place: Place) -> Result<&mut Self> {
        let position = self.field_index.find(key).unwrap_or(self.fields.len());
        if position == KEYS_MAX {
            let advice = "declare it as a map with --schema, or keep it as text with --column-type NAME=string";
            return Err(invalid(format!("line {}: an object has over {KEYS_MAX} keys; {advice}", place.line)));
        }
        if position == self.fields.len() {
            self.field_index.insert(key, position);
            self.fields.push((names::legal(key), Self::default()));
        }
        Ok(&mut self.fields[position].1)
    }

    fn measure(&mut self, number: &Number) -> Kind {
        let is_whole = number.fraction.is_none() && number.exponent.is_none();
        self.whole_digits_max = self.whole_digits_max.max(number.whole.len());
        self.scale_max = self.scale_max.max(number.scale());
        self.has_exponent |= number.exponent.is_some();
        if number.whole.len() + number.scale() > DOUBLE_DIGITS.0 {
            self.exceeds_double |= is_whole || number.significant_digits() > DOUBLE_DIGITS.1;
            self.exceeds_long |= number.scaled(0).is_none_or(|value| i64::try_from(value).is_err());
        }
        if is_whole { Kind::Whole } else { Kind::Fractional }
    }

    fn moment_kind(&mut self, text: &str, place: Place) -> Option<Kind> {
        // A timestamp column keeps microseconds, so finer times stay text.
        let moment = Moment::parse(text).filter(|it| it.time.is_none_or(|time| time.nanosecond() % 1000 == 0))?;
        match proven_order(&moment) {
            Some(DateOrder::Dmy) => self.proves_day_first = true,
            Some(DateOrder::Mdy) => self.proves_month_first = true,
            None => {}
        }
        if moment.needs_order() {
            self.open_date.get_or_insert_with(|| example(text, place));
        }
        Some(if moment.time.is_some() { Kind::Timestamp } else { Kind::Date })
    }

    /// The order of day and month, if this column's own dates leave only one.
    pub fn date_order(&self) -> Option<DateOrder> {
        match (self.proves_day_first, self.proves_month_first) {
            (true, false) => Some(DateOrder::Dmy),
            (false, true) => Some(DateOrder::Mdy),
            _ => None,
        }
    }

    fn example_of(&self, kind: Kind) -> Option<&Example> {
        self.examples[kind as usize].as_ref()
    }

    /// The first text in a column that otherwise holds mostly numbers, dates or booleans, and how many there are.
    pub fn stray_text(&self) -> Option<(&Example, u64)> {
        let (strays, others) = (self.count(&[Kind::Text]), self.total() - self.count(&[Kind::Text]));
        let is_typed = [&NUMBERS[..], &MOMENTS, &[Kind::Boolean]].iter().any(|kinds| self.count(kinds) == others);
        self.example_of(Kind::Text).filter(|_| is_typed && others >= strays).map(|example| (example, strays))
    }

    /// Refuses numbers whose points could mark either fractions or thousands.
    pub fn check_points(&self, column: &str) -> Result<(), String> {
        match self.example_of(Kind::PerhapsGrouped) {
            Some(example) if self.count(&[Kind::Fractional]) == 0 => Err(format!(
                "{} could have a thousands point; pass --decimal-comma if it has, or --decimal-point if not",
                example.describe(column)
            )),
            _ => Ok(()),
        }
    }

    /// The type that holds every value without loss. The error is a message that lacks only its advice.
    pub fn infer(&self, column: &str, notation: &Notation) -> Result<DataType, String> {
        if self.total() == 0 && !self.has_empty_text {
            return self.null_or_word.as_ref().map_or(Ok(DataType::Null), |example| {
                Err(format!(
                    "{} is the column's only value; --null {} makes it null",
                    example.describe(column),
                    example.text
                ))
            });
        }
        let only = |kinds: &[Kind]| self.total() > 0 && self.count(kinds) == self.total();
        if let Some(nested) = self.example_of(Kind::List).or(self.example_of(Kind::Object)) {
            return match &self.items {
                Some(items) if only(&[Kind::List]) => {
                    Ok(DataType::List(Arc::new(Field::new("element", items.infer(column, notation)?, true))))
                }
                // Parquet has no empty struct.
                None if only(&[Kind::Object]) && self.fields.is_empty() => Ok(DataType::Null),
                None if only(&[Kind::Object]) => {
                    let field = |(name, evidence): &(String, Self)| {
                        Ok(Field::new(name, evidence.infer(&format!("{column}.{name}"), notation)?, true))
                    };
                    Ok(DataType::Struct(self.fields.iter().map(field).collect::<Result<Vec<_>, String>>()?.into()))
                }
                _ => Err(format!("{} has another shape than the column's other values", nested.describe(column))),
            };
        }
        if only(&MOMENTS) {
            return match &self.open_date {
                Some(example) if notation.order.is_none() => {
                    Err(format!("{} {ORDER_NEEDED}", example.describe(column)))
                }
                _ => Ok(if only(&[Kind::Date]) { DataType::Date32 } else { timestamp_type() }),
            };
        }
        if only(&NUMBERS) {
            return self.infer_number(column, notation);
        }
        let amount = self.example_of(Kind::Amount).filter(|_| self.count(&[Kind::Text]) == 0);
        if let Some(example) = self.stray_text().map(|(example, _)| example).or(amount) {
            log::warn!("{} makes the column text (see --column-type and --null)", example.describe(column));
        }
        Ok(if only(&[Kind::Boolean]) { DataType::Boolean } else { DataType::Utf8 })
    }

    fn infer_number(&self, column: &str, notation: &Notation) -> Result<DataType, String> {
        if let Some(example) = self.example_of(Kind::LocalNumber) {
            let problem = if notation.mark.is_none() { MARK_NEEDED } else { "has another decimal mark than was given" };
            return Err(format!("{} {problem}", example.describe(column)));
        }
        self.check_points(column)?;
        let is_whole = self.count(&[Kind::Whole]) == self.total();
        let fits_decimal = !self.has_exponent && self.whole_digits_max + self.scale_max <= DECIMAL_DIGITS;
        let has_only_codes = self.count(&[Kind::PerhapsCode]) * 2 > self.total();
        Ok(match (is_whole, self.exceeds_double) {
            (true, _) if !self.exceeds_long => DataType::Int64,
            (false, false) if !has_only_codes => DataType::Float64,
            (false, true) if fits_decimal => DataType::Decimal128(DECIMAL_DIGITS as u8, self.scale_max as i8),
            _ => DataType::Utf8,
        })
    }
}
