//! What the rows are for.

use arrow::datatypes::SchemaRef;
use drawstring::format::schema::IS_DELETED;
use drawstring::{Operation, Result, Table};

/// Debezium's place in MySQL's log. As numbers, `1.900` would come after `1.1000`.
const BINLOG_POSITION: &str = "_event_seq";

/// What a table asks of its input.
#[derive(Debug, Default)]
pub struct Target {
    /// The table's columns. None for a new table whose types are to be inferred.
    pub schema: Option<SchemaRef>,
    pub key: Vec<String>,
    /// Other columns that every file must have.
    pub also_needed: Vec<String>,
    /// A delete takes only those of the table's columns that the input has.
    pub is_delete: bool,
    /// So does a partial upsert, and all its rows must have the same.
    pub is_partial: bool,
    /// The column in which the table's merge rule finds deletes.
    pub delete_marker: Option<String>,
    /// Whether a column that a file lacks keeps its stored values.
    pub keeps_absent: bool,
    /// New columns that stay text, whatever their values look like.
    pub texts: Vec<String>,
    /// The clauses of a merge, which adds no column to the table.
    pub clauses: Option<String>,
    /// The columns that earlier input had, where the table's say nothing of them.
    pub earlier: Option<SchemaRef>,
    /// Whether a column that is given a type may be absent from the input, as from a few messages.
    pub is_sample: bool,
}

/// `day:TIMESTAMP` names the column `day`.
pub fn column_of(partition_field: &str) -> &str {
    partition_field.split(':').next().unwrap_or_default()
}

impl Target {
    /// The setting that says how the values of partition fields are turned into times.
    pub const TIME_TYPE: &str = "hoodie.keygen.timebased.timestamp.type";

    /// For a write to `table`.
    pub async fn of(table: &Table, operation: Operation) -> Result<Self> {
        let time_type = table.properties().get(Self::TIME_TYPE).map(String::as_str);
        let is_partial = operation == Operation::PartialUpsert;
        let ordering = if is_partial { &[] } else { table.ordering_fields() };
        let mut target =
            Self { is_partial, ..Self::new(table.key_fields(), table.partition_fields(), ordering, time_type) };
        target.schema = table.input_schema().await?;
        target.is_delete = operation == Operation::Delete;
        target.delete_marker = table.delete_marker_column().map(str::to_owned);
        target.keeps_absent = operation == Operation::Upsert && table.ignores_nulls().await?;
        target.also_needed.retain(|_| operation != Operation::Delete);
        Ok(target)
    }

    pub(crate) fn warn_of_new(&self, column: &str, type_name: &str) {
        match &self.clauses {
            None => log::warn!("column {column} ({type_name}) is new to the table (see --ignore-new-columns)"),
            Some(text) if text.to_lowercase().contains(&column.to_lowercase()) => {}
            Some(_) => log::warn!("column {column} is left out: the table lacks it, and no clause names it"),
        }
    }

    pub(crate) fn takes_some_columns(&self) -> bool {
        self.is_delete || self.is_partial
    }

    /// Such a column is never left out, and no file needs it.
    pub(crate) fn marks_deletes(&self, column: &str) -> bool {
        self.delete_marker.as_deref().into_iter().chain([IS_DELETED]).any(|it| it.eq_ignore_ascii_case(column.trim()))
    }

    /// For a table with these fields, and no schema yet.
    pub fn new(key: &[String], partitions: &[String], ordering: &[String], time_type: Option<&str>) -> Self {
        let parses_text = time_type.is_some_and(|kind| matches!(&*kind.to_ascii_uppercase(), "DATE_STRING" | "MIXED"));
        let is_parsed = |field: &&String| parses_text && !field.to_ascii_uppercase().ends_with(":SIMPLE");
        let column = |field: &String| column_of(field).to_owned();
        Self {
            key: key.to_vec(),
            also_needed: partitions.iter().map(column).chain(ordering.iter().cloned()).collect(),
            texts: partitions.iter().filter(is_parsed).map(column).chain([BINLOG_POSITION.to_owned()]).collect(),
            ..Self::default()
        }
    }
}
