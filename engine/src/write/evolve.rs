//! Which schema a write leaves the table with, or why its input does not fit.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::format::arrays::item_fields;
use crate::format::schema::{
    IS_DELETED, arrow_to_avro, avro_to_arrow, for_spark, is_meta_column, list_type, map_type, type_name, untyped,
};

/// Spark's reader puts row numbers in a column of this name.
const SPARK_ROW_INDEX: &str = "_tmp_metadata_row_index";

/// What a write may do to the schema.
pub(super) struct Evolution<'a> {
    pub context: &'a Context,
    /// Dotted paths of the columns whose text makes keys and partition paths.
    pub key_columns: &'a [String],
    /// Whether the input may leave out a nullable column.
    pub fills_missing_columns: bool,
    /// Top-level columns that it may leave out in any case.
    pub optional: &'a [String],
    /// The top-level columns whose ints become longs, which changes no value. The others keep their types, and each
    /// value must fit exactly. If the settings widen columns, any goes from int to long, and from a number to double.
    pub longs: &'a [String],
}

impl Evolution<'_> {
    /// The schema that holds both the table's rows and the input's. It keeps the table's column order. In all three,
    /// the null type stands for none yet.
    pub fn apply(&self, table: Option<&Schema>, input: &Schema) -> Result<Schema> {
        let is_stored = |name: &str| table.is_some_and(|table| table.fields().find(name).is_some());
        let marker = self.context.config.rule.marker_column();
        // Spark ignores letter case, so Hudi's names are Hudi's in any.
        let as_hudi_has_it = |field: &FieldRef| match field.name().to_ascii_lowercase().as_str() {
            name if is_meta_column(name) => None,
            IS_DELETED if !is_stored(field.name()) => {
                let data_type = Some(field.data_type()).filter(|it| !it.is_null()).unwrap_or(&DataType::Boolean);
                Some(Arc::new(Field::new(IS_DELETED, data_type.clone(), field.is_nullable())))
            }
            name => match marker.filter(|marker| marker.eq_ignore_ascii_case(name) && !is_stored(field.name())) {
                Some(marker) => Some(Arc::new(Field::clone(field).with_name(marker))),
                None => Some(field.clone()),
            },
        };
        let data: Fields = input.fields().iter().filter_map(as_hudi_has_it).collect();
        match table {
            Some(table) => self.merge_fields(table.fields(), &data, "").map(Schema::new),
            None => {
                check_distinct(&data, "")?;
                data.iter().map(|field| self.new_field(field, "")).collect::<Result<Fields>>().map(Schema::new)
            }
        }
    }

    /// `field` in the type that a table stores.
    fn stored_field(&self, field: &FieldRef) -> Result<Field> {
        Ok(avro_to_arrow(&arrow_to_avro(&Schema::new([field.clone()]), &self.context.config.name)?)?.field(0).clone())
    }

    fn new_field(&self, field: &FieldRef, parent: &str) -> Result<Field> {
        let field = for_spark(field);
        check_names(field.data_type(), &format!("{parent}{}", field.name()))?;
        let stored = Schema::new(vec![self.stored_field(&field)?]);
        Ok(untyped::as_null(&stored, &untyped::as_text(&Schema::new([field])).1).field(0).clone())
    }

    fn merge_fields(&self, table: &Fields, input: &Fields, parent: &str) -> Result<Fields> {
        let mut merged = Vec::with_capacity(table.len());
        let mut matched = vec![false; input.len()];
        for field in table {
            let path = format!("{parent}{}", field.name());
            let marks_deletes = path == IS_DELETED || self.context.config.rule.marker_column() == Some(&path);
            let may_be_absent = self.fills_missing_columns || marks_deletes || self.optional.contains(&path);
            match find_field(input, field.name(), table) {
                Some(index) => {
                    matched[index] = true;
                    merged.push(self.merge_field(field, &input[index], &path)?);
                }
                None if field.is_nullable() && may_be_absent => merged.push(Field::clone(field)),
                None if field.is_nullable() => {
                    return Err(Error::invalid(format!(
                        "the input lacks column `{path}`; add it, or set \
                         hoodie.write.set.null.for.missing.columns=true to write nulls there"
                    )));
                }
                None => return Err(Error::invalid(format!("the input lacks column `{path}`, which cannot be null"))),
            }
        }
        for (field, _) in input.iter().zip(matched).filter(|(_, matched)| !matched) {
            if merged.iter().any(|known| same_name(known.name(), field.name())) {
                return Err(repeated(parent, field));
            }
            // The rows already stored have no value for it.
            merged.push(self.new_field(field, parent)?.with_nullable(true));
        }
        Ok(merged.into())
    }

    fn merge_field(&self, table: &Field, input: &FieldRef, path: &str) -> Result<Field> {
        use DataType::*;
        let data_type = match (table.data_type(), input.data_type()) {
            (stored, given) if stored == given || given == &Null => stored.clone(),
            (Null, _) => {
                let named = Arc::new(Field::clone(input).with_name(table.name()));
                self.new_field(&named, path.strip_suffix(table.name().as_str()).unwrap_or(""))?.data_type().clone()
            }
            (Struct(stored), Struct(given)) => Struct(self.merge_fields(stored, given, &format!("{path}."))?),
            (
                List(stored),
                List(given) | LargeList(given) | ListView(given) | LargeListView(given) | FixedSizeList(given, _),
            ) => list_type(self.merge_field(stored, given, path)?.data_type().clone(), stored.is_nullable()),
            (Map(..), Map(..)) => match (item_fields(table.data_type()), item_fields(input.data_type())) {
                ([_, stored], [key, given]) if key.data_type().is_string() => {
                    map_type(self.merge_field(stored, given, path)?.data_type().clone(), stored.is_nullable())
                }
                _ => return Err(Error::invalid(format!("column `{path}` is a map whose keys are not text"))),
            },
            (stored, _) => {
                let given = self.stored_field(&Arc::new(Field::clone(input).with_name(table.name())))?;
                self.merge_leaf(stored, given.data_type(), path)?
            }
        };
        Ok(table.clone().with_data_type(data_type))
    }

    fn merge_leaf(&self, stored: &DataType, given: &DataType, path: &str) -> Result<DataType> {
        use DataType::*;
        let widens_all = self.context.settings.widen_columns;
        let widens_ints = widens_all || self.longs.iter().any(|column| path.split('.').next() == Some(column));
        let wider = match (stored, given) {
            _ if stored == given => return Ok(stored.clone()),
            // Longer integers print alike, so even a key can take this step.
            (Int32, Int64) if widens_ints => return Ok(Int64),
            (Int32 | Int64, Float32 | Float64) | (Float32, Float64) if widens_all => Float64,
            // These keep the stored type; each value is checked to fit it exactly.
            (Int32 | Int64 | Float32 | Float64, Int32 | Int64 | Float32 | Float64)
            | (Decimal128(..) | Decimal256(..), Int32 | Int64 | Float32 | Float64)
            | (Utf8, Time32(_) | Time64(_))
            | (Int32 | Int64 | Float32 | Float64 | Decimal128(..) | Decimal256(..), Decimal128(..))
            | (Utf8 | Binary, Utf8 | Binary)
            | (Binary, FixedSizeBinary(_))
            | (FixedSizeBinary(_), Binary)
            | (Time32(_) | Time64(_), Time32(_) | Time64(_))
            | (Timestamp(_, Some(_)), Timestamp(..))
            | (Timestamp(_, None), Timestamp(_, None)) => return Ok(stored.clone()),
            _ => {
                let zone = if matches!((stored, given), (Timestamp(..), Timestamp(..))) { " with a zone" } else { "" };
                let [stored, given] = [stored, given].map(type_name);
                return Err(Error::invalid(format!(
                    "column `{path}` is {stored} in the table but {given}{zone} in the input"
                )));
            }
        };
        if self.key_columns.iter().any(|key| key == path) {
            let [stored, wider] = [stored, &wider].map(type_name);
            return Err(Error::invalid(format!(
                "column `{path}` cannot change from {stored} to {wider}: keys or partition paths are made of its text"
            )));
        }
        Ok(wider)
    }
}

/// The input field for the table's column `name`: the one so named, or else one that differs in letter case
/// and is no other column of the table.
pub(super) fn find_field(input: &Fields, name: &str, table: &Fields) -> Option<usize> {
    let exact = input.iter().position(|field| field.name() == name);
    exact.or_else(|| input.iter().position(|field| same_name(field.name(), name) && table.find(field.name()).is_none()))
}

fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// Spark ignores letter case, and cannot read a table with both `id` and `ID`.
fn check_distinct(fields: &Fields, parent: &str) -> Result<()> {
    for (index, field) in fields.iter().enumerate() {
        if fields[..index].iter().any(|earlier| same_name(earlier.name(), field.name())) {
            return Err(repeated(parent, field));
        }
    }
    Ok(())
}

/// Refuses a new column that Spark would take for something else.
pub(crate) fn check_names(data_type: &DataType, path: &str) -> Result<()> {
    let is_branch = |field: &FieldRef| {
        let number = field.name().strip_prefix("member").filter(|number| !number.is_empty());
        field.is_nullable() && number.is_some_and(|number| number.bytes().all(|digit| digit.is_ascii_digit()))
    };
    match data_type {
        _ if path == SPARK_ROW_INDEX => Err(Error::invalid(format!("Spark keeps the name `{path}` for itself"))),
        DataType::Struct(fields) if fields.len() > 1 && fields.iter().all(is_branch) => Err(Error::invalid(format!(
            "Hudi takes `{path}` for a union, since all its fields are named like member0; rename one"
        ))),
        DataType::Struct(fields) => {
            check_distinct(fields, &format!("{path}."))?;
            fields.iter().try_for_each(|field| check_names(field.data_type(), &format!("{path}.{}", field.name())))
        }
        DataType::List(item) | DataType::Map(item, _) => check_names(item.data_type(), path),
        _ => Ok(()),
    }
}

fn repeated(parent: &str, field: &Field) -> Error {
    Error::invalid(format!("the input has column `{parent}{}` twice, letter case aside", field.name()))
}
