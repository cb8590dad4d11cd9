//! What each index is of, as `index.json` says.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::catalog::{
    BLOOM_FILTERS, COLUMN_STATS, EXPRESSION_PREFIX, FILES, PARTITION_STATS, RECORD_INDEX, SECONDARY_PREFIX,
};
use super::expression::Expression;

const IS_PARTITIONED: &str = "isPartitioned";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Definitions {
    #[serde(rename = "indexDefinitions")]
    pub by_name: BTreeMap<String, Definition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Definition {
    index_name: String,
    index_type: String,
    index_function: Option<String>,
    pub source_fields: Vec<String>,
    index_options: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
}

fn index_version(name: &str, table_version: u32) -> Option<String> {
    (table_version >= 9).then(|| if name == RECORD_INDEX { "V1" } else { "V2" }.to_owned())
}

impl Definitions {
    /// Defines a partition as Hudi does in a table of this version.
    pub(crate) fn define(&mut self, name: &str, source_fields: Vec<String>, table_version: u32) {
        let (index_type, function) = match name {
            COLUMN_STATS => (name, name),
            RECORD_INDEX => (name, ""),
            _ => ("secondary_index", "identity"),
        };
        let definition = Definition {
            index_name: name.to_owned(),
            index_type: index_type.to_owned(),
            index_function: Some(function.to_owned()),
            source_fields,
            index_options: Some(BTreeMap::new()),
            version: index_version(name, table_version),
        };
        self.by_name.insert(name.to_owned(), definition);
    }

    pub(crate) fn define_record_index(&mut self, is_partitioned: bool, table_version: u32) {
        self.define(RECORD_INDEX, Vec::new(), table_version);
        let options = [(IS_PARTITIONED.to_owned(), is_partitioned.to_string())].into();
        self.by_name.entry(RECORD_INDEX.to_owned()).or_default().index_options = Some(options);
    }

    /// Defines the statistics of a function of `column`.
    pub(crate) fn define_expression(&mut self, name: &str, function: &str, column: &str, table_version: u32) {
        self.define(name, vec![column.to_owned()], table_version);
        let definition = self.by_name.entry(name.to_owned()).or_default();
        (definition.index_type, definition.index_function) = (COLUMN_STATS.to_owned(), Some(function.to_owned()));
        definition.index_options = Some([("expr".to_owned(), function.to_owned())].into());
    }

    /// Whether the record index has groups of its own for each partition, in which alone a key is unique.
    pub(crate) fn has_partitioned_keys(&self) -> bool {
        let options = self.by_name.get(RECORD_INDEX).and_then(|definition| definition.index_options.as_ref());
        options.and_then(|options| options.get(IS_PARTITIONED)).is_some_and(|value| value == "true")
    }

    /// `None` unless `name` is an expression index of a kind that Hudi has.
    pub(crate) fn expression(&self, name: &str) -> Option<Expression> {
        let definition = self.by_name.get(name).filter(|_| name.starts_with(EXPRESSION_PREFIX))?;
        let ([column], kind) = (definition.source_fields.as_slice(), definition.index_type.to_lowercase()) else {
            return None;
        };
        let expression = Expression {
            column: column.clone(),
            has_bloom_filters: kind == BLOOM_FILTERS,
            function: definition.index_function.clone()?.to_lowercase(),
            options: definition.index_options.clone().unwrap_or_default(),
        };
        let has_statistics = kind == COLUMN_STATS && expression.data_type(&DataType::Null).is_some();
        (has_statistics || expression.has_bloom_filters).then_some(expression)
    }

    /// Gives each definition the version that it would get in a table of this version.
    pub(crate) fn restate(&mut self, table_version: u32) {
        self.by_name.iter_mut().for_each(|(name, definition)| definition.version = index_version(name, table_version));
    }

    /// Changes the columns of a definition, and keeps its version.
    pub(crate) fn set_columns(&mut self, name: &str, source_fields: Vec<String>, table_version: u32) {
        match self.by_name.get_mut(name) {
            Some(definition) => definition.source_fields = source_fields,
            None => self.define(name, source_fields, table_version),
        }
    }

    pub(crate) fn columns(&self, name: &str) -> &[String] {
        self.by_name.get(name).map_or(&[], |definition| &definition.source_fields)
    }

    /// The secondary and expression indexes among `names`, each with its column.
    pub(crate) fn indexed_values<'a>(
        &'a self,
        names: &'a BTreeSet<String>,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        let names =
            names.iter().filter(|name| name.starts_with(SECONDARY_PREFIX) || name.starts_with(EXPRESSION_PREFIX));
        names.filter_map(|name| Some((name.as_str(), self.columns(name).first()?.as_str())))
    }

    pub(crate) fn is_v2(&self, name: &str) -> bool {
        self.by_name.get(name).is_some_and(|definition| definition.version.as_deref() == Some("V2"))
    }

    /// The column of a secondary index, and whether it is of version 2. `None` for the record index.
    pub(crate) fn secondary(&self, name: &str) -> Option<(&str, bool)> {
        Some((self.columns(name).first().filter(|_| name != RECORD_INDEX)?, self.is_v2(name)))
    }

    /// Whether we know what the partition's records mean.
    pub(crate) fn is_understood(&self, name: &str) -> bool {
        match name {
            FILES | COLUMN_STATS | PARTITION_STATS | BLOOM_FILTERS | RECORD_INDEX => true,
            _ => {
                (name.starts_with(SECONDARY_PREFIX) && self.columns(name).len() == 1) || self.expression(name).is_some()
            }
        }
    }
}
