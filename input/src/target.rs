//! What the rows are for.

use arrow::datatypes::SchemaRef;
use drawstring::{Operation, Result, Table};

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
    /// New columns that stay text, whatever their values look like.
    pub texts: Vec<String>,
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
        let mut target = Self::new(table.key_fields(), table.partition_fields(), table.ordering_fields(), time_type);
        target.schema = table.input_schema().await?;
        target.is_delete = operation == Operation::Delete;
        target.also_needed.retain(|_| operation != Operation::Delete);
        Ok(target)
    }

    /// For a table with these fields, and no schema yet.
    pub fn new(key: &[String], partitions: &[String], ordering: &[String], time_type: Option<&str>) -> Self {
        let parses_text = time_type.is_some_and(|kind| matches!(&*kind.to_ascii_uppercase(), "DATE_STRING" | "MIXED"));
        let is_parsed = |field: &&String| parses_text && !field.to_ascii_uppercase().ends_with(":SIMPLE");
        let column = |field: &String| column_of(field).to_owned();
        Self {
            key: key.to_vec(),
            also_needed: partitions.iter().map(column).chain(ordering.iter().cloned()).collect(),
            texts: partitions.iter().filter(is_parsed).map(column).collect(),
            ..Self::default()
        }
    }
}
