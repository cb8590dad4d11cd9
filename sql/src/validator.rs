//! Hudi's three SQL validators.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::Array;
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::catalog::TableProvider;
use datafusion::datasource::empty::EmptyTable;
use drawstring::{Error, ErrorKind, Options, Read, Result, Validator};
use futures::TryStreamExt;

use crate::HudiTable;
use crate::error::invalid;
use crate::session::query_one;

const TABLE: &str = "<TABLE_NAME>";
const CLASSES: &str = "hoodie.precommit.validators";
/// What follows [`CLASSES`] in the option with each form's queries, and the form's class.
const FORMS: [(&str, &str); 3] = [
    (".equality.sql.queries", "org.apache.hudi.client.validator.SqlQueryEqualityPreCommitValidator"),
    (".inequality.sql.queries", "org.apache.hudi.client.validator.SqlQueryInequalityPreCommitValidator"),
    (".single.value.sql.queries", "org.apache.hudi.client.validator.SqlQuerySingleResultPreCommitValidator"),
];

/// Checks a write with a query, in which the whole table is `<TABLE_NAME>`. The order of result rows does not matter.
#[derive(Clone, Debug)]
pub struct SqlValidator {
    query: String,
    expectation: Expectation,
}

#[derive(Clone, Debug)]
enum Expectation {
    Same,
    Different,
    Value(String),
}

/// Rows as text, sorted, so that a write which widens a column's type does not change them.
type Answer = Vec<Vec<Option<String>>>;

impl SqlValidator {
    /// The query must give the same rows before and after the write.
    pub fn same_result(query: impl Into<String>) -> Self {
        Self { query: query.into(), expectation: Expectation::Same }
    }

    /// The query must give other rows after the write than before.
    pub fn different_result(query: impl Into<String>) -> Self {
        Self { query: query.into(), expectation: Expectation::Different }
    }

    /// After the write the query must give one value, which prints as `value`. A null prints as `null`.
    pub fn single_value(query: impl Into<String>, value: impl Into<String>) -> Self {
        Self { query: query.into(), expectation: Expectation::Value(value.into()) }
    }

    /// Options from names and values, with a validator for each query of the `hoodie.precommit.validators` options.
    pub fn options<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Options> {
        let (mut options, mut classes, mut given) = (Options::new(), "", Vec::new());
        for (key, value) in pairs {
            match FORMS.iter().position(|(suffix, _)| key.strip_prefix(CLASSES) == Some(suffix)) {
                Some(form) => {
                    given.push(FORMS[form].1);
                    for query in split_queries(value) {
                        options = options.validator(Arc::new(Self::of_form(form, query)?));
                    }
                }
                None if key == CLASSES => classes = value,
                None => options = options.set(key, value),
            }
        }
        match classes.split(',').map(str::trim).find(|class| !class.is_empty() && !given.contains(class)) {
            Some(class) => Err(invalid(format!("{CLASSES} names {class}, which is no SQL validator with queries"))),
            None => Ok(options),
        }
    }

    fn of_form(form: usize, query: &str) -> Result<Self> {
        match (form, query.rsplit_once('#')) {
            (0, _) => Ok(Self::same_result(query)),
            (1, _) => Ok(Self::different_result(query)),
            (_, Some((query, value))) => Ok(Self::single_value(query, value.trim())),
            (_, None) => Err(invalid(format!("a single-value query ends in #VALUE, unlike {query:?}"))),
        }
    }

    async fn answer(&self, table: Arc<dyn TableProvider>) -> Result<Answer> {
        let (_, mut batches) = query_one(&self.query, TABLE, table).await?;
        let mut rows = Answer::new();
        while let Some(batch) = batches.try_next().await? {
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().map(|column| {
                    let is_null = column.logical_nulls().is_some_and(|nulls| nulls.is_null(row));
                    (!is_null).then(|| array_value_to_string(column, row)).transpose()
                });
                rows.push(cells.collect::<Result<_, _>>().map_err(invalid)?);
            }
        }
        rows.sort_unstable();
        Ok(rows)
    }

    /// What is wrong with the write, if anything is.
    async fn objection(&self, before: Read, after: Read) -> Result<Option<String>> {
        let after = Arc::new(HudiTable::of_query(after).await?);
        let found = self.answer(after.clone()).await?;
        if let Expectation::Value(value) = &self.expectation {
            let is_single = found.len() == 1 && found[0].len() == 1;
            let holds = is_single && found[0][0].as_deref().unwrap_or("null") == value;
            return Ok((!holds).then(|| format!("gives {}, not {value}", show(&found))));
        }
        let before = HudiTable::of_query(before).await?;
        // Before its first write a table has no columns.
        let earlier = match before.schema().fields().is_empty() {
            true => self.answer(Arc::new(EmptyTable::new(after.schema()))).await?,
            false => self.answer(Arc::new(before)).await?,
        };
        Ok(match (&self.expectation, earlier == found) {
            (Expectation::Same, false) => Some(format!("gave {}, and now gives {}", show(&earlier), show(&found))),
            (Expectation::Different, true) => Some(format!("still gives {}", show(&found))),
            _ => None,
        })
    }
}

#[async_trait]
impl Validator for SqlValidator {
    async fn validate(&self, before: Read, after: Read) -> Result<()> {
        let query = self.query.trim();
        match self.objection(before, after).await.map_err(|error| error.context(format!("the validator `{query}`")))? {
            Some(objection) => {
                Err(Error::new(ErrorKind::Rejected, format!("the write is rejected: `{query}` {objection}")))
            }
            None => Ok(()),
        }
    }
}

/// Splits at each semicolon that is not in quotes.
fn split_queries(text: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let ends_query = move |character| {
        is_quoted ^= character == '\'';
        character == ';' && !is_quoted
    };
    text.split(ends_query).filter(|query| !query.trim().is_empty())
}

fn show(answer: &Answer) -> String {
    match answer.as_slice() {
        [row] => row.iter().map(|cell| cell.as_deref().unwrap_or("null")).collect::<Vec<_>>().join(", "),
        rows => format!("{} rows", rows.len()),
    }
}
