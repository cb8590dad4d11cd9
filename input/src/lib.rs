//! Input files, as people save them, as a stream of Arrow batches.
//!
//! Text is read twice and never held whole: a survey settles the columns and their types, and then rows are built.
//!
//! ```no_run
//! use drawstring::{Operation, Table};
//! use drawstring_input::{Input, InputOptions, Target, find_sources};
//!
//! # async fn load(table: &Table) -> drawstring::Result<()> {
//! let options = InputOptions::default();
//! let sources = find_sources(&["orders.csv".into()], &options)?;
//! let input = Input::survey(&sources, &options, &Target::of(table, Operation::Upsert).await?)?;
//! table.write(Operation::Upsert, input.stream()).await?;
//! # Ok(())
//! # }
//! ```

mod batches;
mod builder;
mod columnar;
mod common_type;
mod csv;
mod dates;
mod evidence;
#[doc(hidden)]
pub mod fuzzing;
mod json;
mod names;
mod numbers;
mod omissions;
mod options;
mod retype;
mod scalars;
mod scanner;
mod source;
mod survey;
mod target;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use batches::FileBatches;
use builder::ColumnBuilder;
pub use builder::type_name;
pub use dates::DateOrder;
use drawstring::{Error, ErrorKind, Result};
pub use evidence::is_untyped;
use futures::channel::mpsc;
use futures::{SinkExt, Stream};
use names::NameIndex;
pub use names::legal as legal_name;
pub use options::{InputFormat, InputOptions, parse_column_type};
use scalars::Notation;
pub use source::{Entry, Source, entries_of, find_sources};
use survey::{FilePlan, Survey};
pub use target::{Target, column_of};

/// What a panic in a reader is reported as.
const DAMAGED: &str = "it is damaged";
const BATCH_ROWS: usize = 8192;
/// Wide rows close a batch early.
const BATCH_BYTES: u64 = 16 << 20;
/// Parsing runs this far ahead of the write.
const BATCHES_AHEAD: usize = 2;

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// What every file is read into.
struct Columns {
    schema: SchemaRef,
    notations: Vec<Notation>,
    index: NameIndex,
    /// Empty unless all parts of the key are top-level columns.
    key: Vec<usize>,
    options: InputOptions,
}

impl Columns {
    fn builder(&self, position: usize) -> ColumnBuilder {
        ColumnBuilder::new(&self.schema.fields()[position], self.notations[position])
    }
}

type Quarantine = Arc<dyn Fn(serde_json::Value, &Error) -> Result<()> + Send + Sync>;

/// Surveyed input, which can be read any number of times, one at a time.
#[derive(Clone)]
pub struct Input {
    files: Arc<[FilePlan]>,
    columns: Arc<Columns>,
    rows: Option<u64>,
    quarantine: Option<Quarantine>,
}

/// Names the file in a failure. Arrow's and Parquet's readers can also panic on damaged bytes.
fn in_file<T>(source: &Source, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(source::unreadable(DAMAGED)));
    outcome.map_err(|failure| failure.context(&source.name))
}

impl Input {
    pub fn survey(sources: &[Source], options: &InputOptions, target: &Target) -> Result<Self> {
        let (mut survey, mut files) = (Survey::new(options, target), Vec::new());
        for source in sources {
            match in_file(source, || survey.add(source))? {
                Some(plan) => files.push(plan),
                None => log::warn!("{}: the file is empty", source.name),
            }
        }
        // An export that failed leaves an empty file, which must not pass for a table with no rows.
        if files.is_empty() {
            return Err(invalid("the input is empty"));
        }
        if survey.rows == Some(0) && target.schema.is_none() && files.iter().any(|file| file.layout.is_some()) {
            return Err(invalid("the input has no rows from which to infer types; pass --schema"));
        }
        let rows = survey.rows;
        let (fields, notations): (Vec<_>, Vec<_>) = survey.finish()?.into_iter().unzip();
        let index = NameIndex::of(fields.iter().map(|field| field.name()));
        let is_nested = |name: &String| name.contains('.');
        let key = target.key.iter().map(|name| index.find(name).filter(|_| !is_nested(name))).collect::<Option<_>>();
        let (schema, key) = (Arc::new(Schema::new(fields)), key.unwrap_or_default());
        let columns = Arc::new(Columns { schema, notations, index, key, options: options.clone() });
        Ok(Self { files: files.into(), columns, rows, quarantine: None })
    }

    /// Gives each text row with a value that does not fit, or with too many or too few, to `receive`, with the reason,
    /// and goes on. Rows without a key are left for the table to refuse.
    #[must_use]
    pub fn quarantine(self, receive: impl Fn(serde_json::Value, &Error) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { quarantine: Some(Arc::new(receive)), ..self }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.columns.schema
    }

    /// The number of rows, unless a file does not tell.
    pub fn rows(&self) -> Option<u64> {
        self.rows
    }

    /// Reads every row, and counts them.
    pub fn count(&self) -> Result<usize> {
        let mut rows = 0;
        self.for_each_batch(|batch| {
            rows += batch.num_rows();
            true
        })?;
        Ok(rows)
    }

    /// The schema's spelling of a column that the user named.
    pub fn spelling(&self, name: &str) -> String {
        self.columns.index.find(name).map_or(name, |position| self.schema().field(position).name()).to_owned()
    }

    /// The column with which each line of the first file ends, if that is delimited text.
    pub fn last_text_column(&self) -> Option<String> {
        Some(self.spelling(self.files.first()?.layout.as_ref()?.names.last()?))
    }

    /// Stops early when `deliver` returns false.
    fn for_each_batch(&self, mut deliver: impl FnMut(RecordBatch) -> bool) -> Result<()> {
        for plan in self.files.iter() {
            let mut batches =
                in_file(&plan.source, || FileBatches::open(plan, self.columns.clone(), self.quarantine.clone()))?;
            while let Some(batch) = in_file(&plan.source, || batches.read())? {
                if !deliver(batch) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The rows, parsed on a thread of their own.
    pub fn stream(&self) -> impl Stream<Item = drawstring::Result<RecordBatch>> + Send + use<> {
        let (input, (mut sender, receiver)) = (self.clone(), mpsc::channel(BATCHES_AHEAD));
        std::thread::spawn(move || {
            let mut send = |item| futures::executor::block_on(sender.send(item)).is_ok();
            // A stream that merely ended would be committed, so even a panic must arrive as an error.
            let outcome = catch_unwind(AssertUnwindSafe(|| input.for_each_batch(|batch| send(Ok(batch)))));
            if let Err(failure) = outcome.unwrap_or_else(|_| Err(invalid("reading the input failed"))) {
                send(Err(failure));
            }
        });
        receiver
    }
}
