//! Builds an Arrow array of a given type from CSV fields and JSON values.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryBuilder, BooleanBuilder, NullBufferBuilder, StringBuilder, make_array, new_null_array,
};
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
pub use drawstring::format::schema::type_name;

use super::json::{Json, Members};
use super::names::{NameIndex, quoted};
use super::scalars::{self, Notation, Problem};

/// A value that does not fit its column.
#[derive(Debug)]
pub struct Misfit {
    /// The column, with the fields below it.
    pub path: String,
    pub problem: String,
}

enum Values {
    Text(StringBuilder),
    Boolean(BooleanBuilder),
    Binary(BinaryBuilder),
    /// Numbers, dates and times, with the width of one.
    Fixed(MutableBuffer, usize),
    /// A list's items or a map's entries, with each row's end among them.
    Repeated(Vec<i32>, Box<ColumnBuilder>),
    Struct(Vec<ColumnBuilder>, NameIndex),
    /// A type that text cannot fill.
    Unreadable,
}

/// After a `Misfit` the builder is of no further use.
pub struct ColumnBuilder {
    field: FieldRef,
    notation: Notation,
    values: Values,
    validity: NullBufferBuilder,
}

impl ColumnBuilder {
    pub fn new(field: &FieldRef, notation: Notation) -> Self {
        let child = |field| Self::new(field, notation);
        let values = match field.data_type() {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Values::Text(StringBuilder::new()),
            DataType::Boolean => Values::Boolean(BooleanBuilder::new()),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Values::Binary(BinaryBuilder::new()),
            DataType::FixedSizeBinary(width) => Values::Fixed(MutableBuffer::new(0), *width as usize),
            DataType::List(item) | DataType::Map(item, _) => Values::Repeated(vec![0], Box::new(child(item))),
            DataType::Struct(fields) => {
                Values::Struct(fields.iter().map(child).collect(), NameIndex::of(fields.iter().map(|it| it.name())))
            }
            other => other.primitive_width().map_or(Values::Unreadable, |it| Values::Fixed(MutableBuffer::new(0), it)),
        };
        Self { field: field.clone(), notation, values, validity: NullBufferBuilder::new(0) }
    }

    pub fn rows(&self) -> usize {
        self.validity.len()
    }

    pub fn misfit(&self, problem: impl Into<String>) -> Misfit {
        Misfit { path: self.field.name().clone(), problem: problem.into() }
    }

    fn refuse(&self, text: &str, problem: Problem) -> Misfit {
        self.misfit(format!("{} {problem} (the column's type is {})", quoted(text), type_name(self.field.data_type())))
    }

    pub fn push_null(&mut self) -> Result<(), Misfit> {
        if !self.field.is_nullable() {
            return Err(self.misfit("there is no value, and the column does not allow nulls"));
        }
        self.pad();
        Ok(())
    }

    /// Adds a null without asking, as the fields of a null struct need.
    fn pad(&mut self) {
        self.validity.append_null();
        match &mut self.values {
            Values::Text(builder) => builder.append_null(),
            Values::Boolean(builder) => builder.append_null(),
            Values::Binary(builder) => builder.append_null(),
            Values::Fixed(buffer, width) => buffer.extend_zeros(*width),
            Values::Repeated(ends, items) => ends.push(items.rows() as i32),
            Values::Struct(fields, _) => fields.iter_mut().for_each(Self::pad),
            Values::Unreadable => {}
        }
    }

    pub fn push_text(&mut self, text: &str) -> Result<(), Misfit> {
        self.push_written(text, self.notation)
    }

    fn push_written(&mut self, written: &str, notation: Notation) -> Result<(), Misfit> {
        let text = if matches!(self.values, Values::Text(_)) { written } else { written.trim() };
        let pushed = match &mut self.values {
            Values::Text(builder) => {
                builder.append_value(text);
                Ok(())
            }
            Values::Boolean(builder) => scalars::boolean(text).map(|value| builder.append_value(value)),
            Values::Binary(builder) => scalars::hex(text).map(|value| builder.append_value(value)),
            Values::Fixed(buffer, _) => push_fixed(buffer, self.field.data_type(), text, notation),
            Values::Repeated(..) | Values::Struct(..) => match Json::parse(text) {
                Some(value @ (Json::Array(_) | Json::Object(_))) => return self.push_json(&value),
                _ => Err("is not a JSON array or object"),
            },
            Values::Unreadable => Err(UNREADABLE),
        };
        match pushed {
            Ok(()) => self.validity.append_non_null(),
            Err(_) if scalars::is_missing(text) => self.push_null()?,
            Err(problem) => return Err(self.refuse(text, problem)),
        }
        Ok(())
    }

    pub fn push_json(&mut self, value: &Json) -> Result<(), Misfit> {
        let is_map = matches!(self.field.data_type(), DataType::Map(..));
        match (value, &mut self.values) {
            (Json::Null, _) => return self.push_null(),
            (Json::Text(text), _) => return self.push_text(text),
            (Json::Literal(text), _) => return self.push_written(text, Notation { mark: None, ..self.notation }),
            (Json::Object(members), Values::Unreadable) if members.is_empty() => return self.push_null(),
            (_, Values::Text(builder)) => builder.append_value(value.to_string()),
            (Json::Array(values), Values::Repeated(ends, items)) if !is_map => {
                let pushed = values.iter().try_for_each(|value| items.push_json(value));
                ends.push(items.rows() as i32);
                pushed.map_err(|misfit| self.above(misfit))?;
            }
            (Json::Object(members), Values::Repeated(ends, entries)) if is_map => {
                let pushed = entries.push_entries(members);
                ends.push(entries.rows() as i32);
                pushed.map_err(|misfit| self.above(misfit))?;
            }
            (Json::Object(members), Values::Struct(fields, index)) => {
                let unknown = |key: &str| Misfit { path: key.to_owned(), problem: UNKNOWN_FIELD.to_owned() };
                let find = |key: &str| index.find(key).map(Some).ok_or_else(|| unknown(key));
                push_members(fields, members, find).map_err(|misfit| self.above(misfit))?;
            }
            _ => return Err(self.refuse(&value.to_string(), "has another shape")),
        }
        self.validity.append_non_null();
        Ok(())
    }

    fn above(&self, misfit: Misfit) -> Misfit {
        Misfit { path: format!("{}.{}", self.field.name(), misfit.path), ..misfit }
    }

    fn push_entries(&mut self, members: &Members) -> Result<(), Misfit> {
        let Values::Struct(pair, _) = &mut self.values else { return Ok(()) };
        let [keys, values] = pair.as_mut_slice() else { return Ok(()) };
        self.validity.append_n_non_nulls(members.len());
        members.iter().try_for_each(|(key, value)| keys.push_text(key).and_then(|()| values.push_json(value)))
    }

    pub fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let (data_type, rows) = (self.field.data_type(), self.rows());
        let data = ArrayData::builder(data_type.clone()).len(rows).nulls(self.validity.finish());
        let child = |builder: Self| builder.finish().map(|array| array.to_data());
        let array: ArrayRef = match self.values {
            Values::Text(mut builder) => Arc::new(builder.finish()),
            Values::Boolean(mut builder) => Arc::new(builder.finish()),
            Values::Binary(mut builder) => Arc::new(builder.finish()),
            Values::Fixed(buffer, _) => make_array(data.add_buffer(buffer.into()).build()?),
            Values::Repeated(ends, items) => {
                make_array(data.add_buffer(Buffer::from_vec(ends)).add_child_data(child(*items)?).build()?)
            }
            Values::Struct(fields, _) => {
                make_array(data.child_data(fields.into_iter().map(child).collect::<Result<_, _>>()?).build()?)
            }
            Values::Unreadable => new_null_array(data_type, rows),
        };
        arrow::compute::cast(&array, data_type)
    }
}

const UNREADABLE: Problem = "cannot be given as text; use Parquet or Arrow";
const UNKNOWN_FIELD: Problem = "the struct has no such field";

/// Adds one row to `builders`. `find` gives a key's builder, or None for a key to leave out.
pub fn push_members(
    builders: &mut [ColumnBuilder],
    members: &Members,
    find: impl Fn(&str) -> Result<Option<usize>, Misfit>,
) -> Result<(), Misfit> {
    let row = builders.first().map_or(0, ColumnBuilder::rows);
    for (key, value) in members {
        let Some(position) = find(key)? else { continue };
        let builder = &mut builders[position];
        if builder.rows() > row {
            return Err(builder.misfit(format!(
                "the object gives it twice, the second time as {}; names that differ only in case or punctuation are one",
                quoted(key)
            )));
        }
        builder.push_json(value)?;
    }
    builders.iter_mut().filter(|builder| builder.rows() == row).try_for_each(ColumnBuilder::push_null)
}

fn push_fixed(buffer: &mut MutableBuffer, data_type: &DataType, text: &str, notation: Notation) -> Result<(), Problem> {
    match *data_type {
        DataType::Int8 => buffer.push(notation.integer::<i8>(text)?),
        DataType::Int16 => buffer.push(notation.integer::<i16>(text)?),
        DataType::Int32 => buffer.push(notation.integer::<i32>(text)?),
        DataType::Int64 => buffer.push(notation.integer::<i64>(text)?),
        DataType::UInt8 => buffer.push(notation.integer::<u8>(text)?),
        DataType::UInt16 => buffer.push(notation.integer::<u16>(text)?),
        DataType::UInt32 => buffer.push(notation.integer::<u32>(text)?),
        DataType::UInt64 => buffer.push(notation.integer::<u64>(text)?),
        DataType::Float32 => buffer.push(notation.float::<f32>(text)?),
        DataType::Float64 => buffer.push(notation.float::<f64>(text)?),
        DataType::Decimal128(precision, scale) => buffer.push(notation.exact::<i128>(text, precision, scale)?),
        DataType::Date32 => buffer.push(notation.date(text)?),
        DataType::Timestamp(unit, Some(_)) => buffer.push(notation.timestamp(text, unit)?),
        // A timestamp without a zone is a reading of a wall clock, wherever that hangs.
        DataType::Timestamp(unit, None) => buffer.push(Notation { zone: None, ..notation }.timestamp(text, unit)?),
        DataType::Time32(unit) => buffer.push(scalars::time(text, unit)? as i32),
        DataType::Time64(unit) => buffer.push(scalars::time(text, unit)?),
        DataType::FixedSizeBinary(width) => {
            let bytes = Some(scalars::hex(text)?).filter(|bytes| bytes.len() == width as usize);
            buffer.extend_from_slice(&bytes.ok_or("has the wrong number of bytes")?);
        }
        _ => return Err(UNREADABLE),
    }
    Ok(())
}
