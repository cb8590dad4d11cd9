//! The files of a folder that is to be bootstrapped, and the columns that their folders' names hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use arrow::util::display::FormatOptions;
use percent_encoding::percent_decode_str;

use crate::env::Store;
use crate::format::arrays::item_fields;
use crate::format::file_name::split_path;
use crate::format::schema::type_name;
use crate::keys::DEFAULT_PARTITION;
use crate::{Error, Options, Result};

/// Every file but the hidden ones, such as `_SUCCESS`.
pub(super) async fn parquet_paths(source: &dyn Store) -> Result<Vec<String>> {
    let mut paths = source.list_deep("").await?;
    if paths.iter().flat_map(|path| path.split('/')).any(|name| [".hoodie", "_delta_log"].contains(&name)) {
        return Err(Error::invalid(format!("{} holds a table, whose files are not just its rows", source.location())));
    }
    paths.retain(|path| !path.split('/').any(|name| name.starts_with(['.', '_']) && !name.contains('=')));
    paths.sort();
    if paths.is_empty() {
        return Err(Error::invalid(format!("there is no folder of Parquet files at {}", source.location())));
    }
    Ok(paths)
}

/// The name and value of each of a file's folders that is named `name=value`.
fn named_values(path: &str) -> impl Iterator<Item = (&str, Option<String>)> {
    let named = split_path(path).0.split('/').filter_map(|folder| folder.split_once('='));
    named.map(|(name, text)| {
        (name, (text != DEFAULT_PARTITION).then(|| percent_decode_str(text).decode_utf8_lossy().into()))
    })
}

pub(super) struct FolderColumns(Fields);

impl FolderColumns {
    /// A column is of longs, booleans, dates or times if each of its values prints back as it stands, and otherwise of text.
    pub fn of(paths: &[String]) -> Result<Self> {
        let names = |path| named_values(path).map(|(name, _)| name).collect::<Vec<_>>();
        if let Some(odd) = paths.iter().find(|path| names(path) != names(&paths[0])) {
            return Err(Error::invalid(format!("the folders of {} and {odd} name different columns", paths[0])));
        }
        let field = |(level, name)| {
            let texts: StringArray = paths.iter().map(|path| named_values(path).nth(level)?.1).collect();
            let fits = |to: &DataType| {
                // PyArrow prints a time with every digit of its unit, and Spark with none that is zero.
                ["%F %T%.f", "%F %T%.3f", "%F %T%.6f", "%F %T%.9f"].into_iter().any(|format| {
                    let format_options = FormatOptions::new().with_timestamp_format(Some(format));
                    let printing = CastOptions { format_options, ..CastOptions::default() };
                    let printed = cast(&texts, to).and_then(|it| cast_with_options(&it, &DataType::Utf8, &printing));
                    printed.is_ok_and(|it| *it == texts)
                })
            };
            let time = DataType::Timestamp(TimeUnit::Microsecond, None);
            let types = [DataType::Int64, DataType::Boolean, DataType::Date32, time];
            Field::new(name, types.into_iter().find(fits).unwrap_or(DataType::Utf8), true)
        };
        Ok(Self(names(&paths[0]).into_iter().enumerate().map(field).collect()))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().map(|field| field.name().clone()).collect()
    }

    pub fn has_times(&self) -> bool {
        self.0.iter().any(|field| matches!(field.data_type(), DataType::Timestamp(..)))
    }

    /// `options`, with partition paths that look like the source's unless they say otherwise.
    pub fn with_their_style(&self, options: Options) -> Options {
        let style =
            ["hoodie.datasource.write.hive_style_partitioning", "hoodie.datasource.write.partitionpath.urlencode"];
        // Spark takes a time from the path, and cannot read its number there.
        let times =
            self.has_times().then_some("hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled");
        let unset: Vec<_> =
            style.into_iter().chain(times).filter(|key| !self.0.is_empty() && options.get(key).is_none()).collect();
        unset.into_iter().fold(options, |options, key| options.set(key, "true"))
    }

    /// The columns of a file, and then those that only its path has.
    pub fn added_to(&self, own: &Schema) -> SchemaRef {
        let in_path = self.0.iter().filter(|field| own.index_of(field.name()).is_err());
        Arc::new(Schema::new(own.fields().iter().chain(in_path).cloned().collect::<Fields>()))
    }

    pub fn value(&self, path: &str, field: &Field) -> Result<ArrayRef> {
        let text = named_values(path).find(|(name, _)| name == field.name()).and_then(|(_, text)| text);
        cast(&StringArray::from(vec![text]), field.data_type()).map_err(Error::invalid)
    }
}

/// Nothing converts the files, so each column must be stored as Spark reads the table's.
pub(super) fn check_readable_in_place(file: &Schema, table: &Schema) -> Result<()> {
    let Some(field) = file.fields().iter().find(|field| !is_among(field, table.fields())) else { return Ok(()) };
    let (name, own) = (field.name(), type_name(field.data_type()));
    let wanted = table
        .field_with_name(name)
        .map_or(String::new(), |it| format!(" as the table's {}", type_name(it.data_type())));
    Err(Error::unsupported(format!(
        "Spark could not read column `{name}` of type {own} in place{wanted}; `drawstring write` converts it"
    )))
}

fn is_among(field: &Field, table: &Fields) -> bool {
    table.find(field.name()).is_some_and(|(_, stored)| reads_as(field.data_type(), stored.data_type()))
}

fn reads_as(file: &DataType, table: &DataType) -> bool {
    use DataType::{Int8, Int16, Int32, List, Map, Struct, Timestamp};
    match (file, table) {
        (Struct(own), Struct(stored)) => own.iter().all(|field| is_among(field, stored)),
        (List(_), List(_)) | (Map(..), Map(..)) => item_fields(file)
            .iter()
            .zip(item_fields(table))
            .all(|(own, stored)| reads_as(own.data_type(), stored.data_type())),
        (Timestamp(own, _), Timestamp(stored, _)) => own == stored,
        (Int8 | Int16, Int32) => true,
        _ => file == table,
    }
}
