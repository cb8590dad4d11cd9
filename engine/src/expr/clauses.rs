//! What an update or a merge does to rows.

use std::str::FromStr;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::and;
use arrow::datatypes::DataType;

use super::term::{Computed, Fit, Term};
use super::{Filter, Predicate, Value, statements};
use crate::{Error, Result};

/// New values for some columns, written as after SQL's `SET`.
///
/// A value is a literal, a column, `COALESCE(…)`, or those joined by `+`, `-`, `*`, `/` and `||`.
///
/// ```
/// let assignments: drawstring::Assignments = "price = price * 1.1, state = 'repriced'".parse()?;
/// # Ok::<(), drawstring::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Assignments(pub(crate) Vec<Assignment>);

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub column: String,
    pub(super) value: Term,
}

impl Assignments {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Parses a list such as `a = 1, b = a + 2`. Every value is worked out from the row as it was.
    pub fn parse(text: &str) -> Result<Self> {
        statements::assignments(text).map_err(|error| error.context("bad assignment"))
    }

    /// Gives `column` this value, which needs no quoting.
    pub fn set(self, column: impl Into<String>, value: impl Into<Value>) -> Self {
        self.with(column.into(), Term::Literal(value.into().0))
    }

    /// Gives `column` the value of an expression such as `price * 2`.
    pub fn set_to(self, column: impl Into<String>, expression: &str) -> Result<Self> {
        Ok(self.with(column.into(), statements::value(expression).map_err(|error| error.context("bad assignment"))?))
    }

    #[doc(hidden)]
    pub fn set_computed(self, column: impl Into<String>, value: Computed) -> Self {
        self.with(column.into(), Term::Computed(value))
    }

    /// Gives `column` the value of the column at `path`.
    pub(crate) fn copying(self, column: String, path: Vec<String>) -> Self {
        self.with(column, Term::Column(path))
    }

    pub(super) fn with(mut self, column: String, value: Term) -> Self {
        self.0.push(Assignment { column, value });
        self
    }
}

impl FromStr for Assignments {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

impl Assignment {
    /// The type that its values have by themselves.
    pub fn own_type(&self, rows: &RecordBatch) -> Result<DataType> {
        self.value.first_type(rows)
    }

    pub fn values(&self, rows: &RecordBatch, wanted: &DataType, fit: Fit<'_>) -> Result<ArrayRef> {
        self.value.typed(rows, wanted, fit).map_err(|error| error.context(format!("the value for `{}`", self.column)))
    }
}

/// The clauses of a merge by key, as in SQL's `MERGE INTO`. The first clause whose condition holds applies to a row.
///
/// Conditions and values name the input's columns as `source.NAME`, and the table's as `target.NAME`.
///
/// ```
/// use drawstring::Merge;
///
/// let parsed: Merge = "WHEN MATCHED AND source.n = 0 THEN DELETE WHEN NOT MATCHED THEN INSERT *".parse()?;
/// let built = Merge::new().when_matched_delete(Some("source.n = 0".parse()?)).when_not_matched_insert_all(None);
/// # Ok::<(), drawstring::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Merge {
    pub(crate) clauses: Vec<Clause>,
    pub(crate) ignores_partitions: bool,
}

/// Which rows a clause is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Meeting {
    Matched,
    OnlyInSource,
    OnlyInTarget,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Set(Assignments),
    /// Each column that the source has.
    SetAll,
    Delete,
}

#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub meeting: Meeting,
    pub condition: Option<Filter>,
    /// It must hold too.
    pub computed: Option<Computed>,
    pub action: Action,
}

impl Clause {
    /// Without nulls.
    pub fn holds(&self, rows: &RecordBatch) -> Result<BooleanArray> {
        let mut holds = BooleanArray::from(vec![true; rows.num_rows()]);
        if let Some(filter) = &self.condition {
            holds = Predicate::bind(filter, rows.schema_ref())?.evaluate(rows)?;
        }
        if let Some(Computed(compute)) = &self.computed {
            let truths = compute(rows)?;
            let truths = truths.as_boolean_opt().ok_or_else(|| Error::invalid("a condition must be true or false"))?;
            holds = and(&holds, truths).map_err(Error::invalid)?;
        }
        Ok(holds.iter().map(|truth| Some(truth == Some(true))).collect())
    }
}

macro_rules! clauses {
    ($($sql:literal $name:ident($($values:ident)?) $meeting:ident $action:expr;)*) => {$(
        #[doc = concat!("Adds `WHEN ", $sql, "`.")]
        pub fn $name(self, condition: Option<Filter> $(, $values: Assignments)?) -> Self {
            self.with(Meeting::$meeting, condition, $action)
        }
    )*};
}

impl Merge {
    /// No clause yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Parses the `WHEN` clauses of a `MERGE INTO`.
    pub fn parse(text: &str) -> Result<Self> {
        statements::merge(text).map_err(|error| error.context("bad merge clause"))
    }

    clauses! {
        "MATCHED THEN UPDATE SET …" when_matched_update(values) Matched Action::Set(values);
        "MATCHED THEN UPDATE SET *" when_matched_update_all() Matched Action::SetAll;
        "MATCHED THEN DELETE" when_matched_delete() Matched Action::Delete;
        "NOT MATCHED THEN INSERT …" when_not_matched_insert(values) OnlyInSource Action::Set(values);
        "NOT MATCHED THEN INSERT *" when_not_matched_insert_all() OnlyInSource Action::SetAll;
        "NOT MATCHED BY SOURCE THEN UPDATE SET …" when_not_matched_by_source_update(values) OnlyInTarget Action::Set(values);
        "NOT MATCHED BY SOURCE THEN DELETE" when_not_matched_by_source_delete() OnlyInTarget Action::Delete;
    }

    /// Matches a key in any partition, even if the input has the partition columns.
    pub fn in_any_partition(self) -> Self {
        Self { ignores_partitions: true, ..self }
    }

    /// Adds a condition to the last clause.
    #[doc(hidden)]
    pub fn provided(mut self, condition: Option<Computed>) -> Self {
        if let Some(last) = self.clauses.last_mut() {
            last.computed = condition;
        }
        self
    }

    pub(crate) fn with(mut self, meeting: Meeting, condition: Option<Filter>, action: Action) -> Self {
        self.clauses.push(Clause { meeting, condition, computed: None, action });
        self
    }
}

impl FromStr for Merge {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}
