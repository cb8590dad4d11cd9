//! The table of a run in both languages: columns for the engine, and values for the model.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use drawstring::TableSpec;
use drawstring::format::schema::{COMMIT_TIME, PARTITION_PATH, RECORD_KEY};
use drawstring_model::keys::{KeyGenerator, PartitionField};
use drawstring_model::meaning::{Clause, Config, Control, Filter, KeyScope, Operation, TableType};
use drawstring_model::{Record, Row, RowId, Value};
use drawstring_oracle::ordering_values;
use fastrand::Rng;

use super::arrays::array;
use super::cell::{Cell, Cells};
use super::filter::Condition;
use super::forms;
use super::merging::Merging;
use super::shifting::{BACK, Shifted};
use crate::schedule::{
    self, CHANGELOG, Clauses, Concurrency, Content, Index, InputRow, KeyValues, Keys, OrderingValues, PartitionValues,
    Predicate, Setup, Test, Type, Write, WriteKind,
};

/// A workload uses at most this many.
pub(crate) const PARTITIONS: u8 = 3;
pub(crate) const VALUE: &str = "value";
pub(crate) const ORDERING: &str = "ordering";
pub(crate) const ADDED: &str = "added";
pub(crate) const KEY: &str = "key";
pub(crate) const PART: &str = "part";
pub(crate) const DELETES_HOURS: &str = "drawstring.deletes.retained.hours";
pub(crate) const PARITY: &str = "parity";
const DAY: &str = "day";

/// How the columns of a write differ from those that the table began with.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evolution {
    pub adds_column: bool,
    pub widens: bool,
    /// Which of the two fillable columns a partial upsert leaves out.
    pub omits: [bool; 2],
}

impl From<&Write> for Evolution {
    fn from(write: &Write) -> Self {
        let choice = write.rows.first().map_or(0, |row| row.value % 3);
        let omits = [1, 2].map(|kept| write.is_partial && choice != kept);
        Self { adds_column: write.adds_column, widens: write.widens, omits }
    }
}

#[derive(Clone)]
pub(crate) struct Shape {
    pub config: Config,
    pub has_meta_columns: bool,
    generator: KeyGenerator,
    pub content: Content,
    has_slash_dates: bool,
    pub merging: Merging,
    combines_inserts: bool,
    deletes_everywhere: bool,
}

impl Shape {
    pub fn new(setup: &Setup) -> Self {
        let (part, day) = (PartitionField::Simple(PART.into()), PartitionField::Day(DAY.into()));
        let (key_fields, partition_fields): (&[&str], _) = match setup.keys {
            Keys::NonPartitioned => (&[KEY], vec![]),
            Keys::Simple => (&[KEY], vec![part]),
            Keys::Complex => (&[KEY, PARITY], vec![part, PartitionField::Simple(DAY.into())]),
            Keys::Timestamp => (&[KEY], vec![day]),
            Keys::Custom => (&[KEY], vec![part, day]),
            Keys::Keyless => (&[], vec![part]),
        };
        let key_scope = match setup.index {
            Index::Simple | Index::Bloom | Index::Bucket { .. } => KeyScope::Partition,
            Index::GlobalSimple { moves }
            | Index::GlobalBloom { moves }
            | Index::Record { moves }
            | Index::HBase { moves, .. } => {
                if moves {
                    KeyScope::GlobalMoving
                } else {
                    KeyScope::GlobalStaying
                }
            }
        };
        let is_non_blocking = setup.concurrency == Concurrency::NonBlocking;
        let control = if is_non_blocking { Control::NonBlocking } else { Control::Optimistic };
        let key_fields = key_fields.iter().map(ToString::to_string).collect();
        let merging = Merging::of(setup);
        Self {
            config: Config {
                table_type: setup.table_type,
                merge_mode: merging.mode,
                control,
                key_scope,
                is_changelog: setup.is_on(CHANGELOG),
                remembers_deletes: setup.option(DELETES_HOURS).is_some(),
            },
            generator: KeyGenerator {
                key_fields,
                partition_fields,
                hive_style: setup.hive_style,
                is_escaped: setup.is_on("hoodie.datasource.write.partitionpath.urlencode"),
            },
            content: setup.content.clone(),
            has_meta_columns: !setup.has_virtual_keys(),
            has_slash_dates: setup.is_on("hoodie.datasource.write.slash.separated.date.partitioning"),
            merging,
            combines_inserts: setup.is_on("hoodie.combine.before.insert"),
            deletes_everywhere: setup.deletes_everywhere(),
        }
    }

    pub fn spec(&self) -> TableSpec {
        let levels = &self.generator.partition_fields;
        let is_custom = levels.len() > 1 && levels.iter().any(|level| matches!(level, PartitionField::Day(_)));
        let partition_fields = levels.iter().map(|level| match level {
            PartitionField::Simple(name) if is_custom => format!("{name}:SIMPLE"),
            PartitionField::Day(name) if is_custom => format!("{name}:TIMESTAMP"),
            PartitionField::Simple(name) | PartitionField::Day(name) => name.clone(),
        });
        let table_type = match self.config.table_type {
            TableType::CopyOnWrite => drawstring::TableType::CopyOnWrite,
            TableType::MergeOnRead => drawstring::TableType::MergeOnRead,
        };
        let spec = TableSpec::new("simulated").table_type(table_type).key(&self.generator.key_fields);
        let spec = spec.partition_by(partition_fields).ordering(ORDERING);
        // A blind delete is logged only if the table has a schema to log it in, and a partial upsert gives only its own.
        let schema = self.batch(&[], Evolution::default()).schema();
        let needs_schema = self.config.control == Control::NonBlocking || self.content.has_omitted_column;
        if needs_schema || self.content.is_declared { spec.arrow_schema(&schema) } else { spec }
    }

    fn key_names(&self) -> impl Iterator<Item = &String> {
        let levels = self.generator.partition_fields.iter();
        self.generator.key_fields.iter().chain(levels.map(|(PartitionField::Simple(it) | PartitionField::Day(it))| it))
    }

    /// A column that keys or partition paths are made of.
    fn key_column(&self, name: &str, row: &InputRow) -> (Type, Cell) {
        const KEY_STARTS: [&str; 7] = ["k", "K ", "\u{ffff}", "\u{10000}", "a$\\", "é:", "k,"];
        let (key, place) = (row.key, usize::from(row.partition % PARTITIONS));
        let text = |text: String| (Type::Text, Cell::Text(text));
        let one_of = |texts: [&str; 3]| text(texts[place].to_owned());
        // Composite keys then differ in a part that is null or empty.
        let has_blanks = self.content.keys == KeyValues::Awkward && self.generator.key_fields.len() > 1;
        match (name, self.content.keys, self.content.partitions) {
            (KEY, ..) if has_blanks => text(format!("k,{}", key / 3)),
            (PARITY, ..) if has_blanks && key % 3 == 0 => (Type::Text, Cell::Null),
            (PARITY, ..) if has_blanks => text("x".repeat(key as usize % 3 - 1)),
            (KEY, KeyValues::Plain, _) => text(format!("k{key}")),
            (KEY, KeyValues::Awkward, _) => text(format!("{}{key}", KEY_STARTS[key as usize % KEY_STARTS.len()])),
            (KEY, KeyValues::Numbers, _) => (Type::Long, Cell::Number(5 * i128::from(key) - 5)),
            (KEY, KeyValues::Lengthy, _) => text(format!("{}{key}", "k".repeat([60, 130, 1, 260][key as usize % 4]))),
            (KEY, KeyValues::Dates, _) => (Type::Date, Cell::Number(40 * i128::from(key) - 50)),
            (PARITY, ..) => (Type::Long, Cell::Number((key % 2).into())),
            (PART, _, PartitionValues::Plain) => text(format!("p{}", row.partition)),
            (PART, _, PartitionValues::Awkward) if place == 1 => (Type::Text, Cell::Null),
            (PART, _, PartitionValues::Awkward) => one_of(["é 1", "", "é 10"]),
            (PART, _, PartitionValues::Unsafe) => one_of(["a/b:c", "50%2F=", "a"]),
            (PART, _, PartitionValues::Nested) => one_of(["a/x", "a/y", "b/x"]),
            (PART, _, PartitionValues::Empty) => one_of(["", "a", "null"]),
            (PART, _, PartitionValues::Numbers) => (Type::Int, Cell::Number([10, -1, 9][place])),
            (PART, _, PartitionValues::Dates) => (Type::Date, Cell::Number([19_787, 19_788, -1][place])),
            _ => (Type::Long, Cell::Number(i128::from(row.partition) * 86_400 + 60)),
        }
    }

    fn ordering_column(&self, row: &InputRow) -> (Type, Cell) {
        let (plain, signed) = (row.ordering, Cell::Number(i128::from(row.ordering) - 2));
        match self.content.ordering {
            OrderingValues::Plain => (Type::Long, Cell::Number(plain.into())),
            OrderingValues::Sparse if plain % 4 == 3 && !row.deleted => (Type::Long, Cell::Null),
            OrderingValues::Sparse => (Type::Long, signed),
            OrderingValues::Ints => (Type::Int, signed),
            OrderingValues::Decimals => (Type::Decimal(9, 2), signed),
            OrderingValues::Timestamps => (Type::Timestamp, signed),
            OrderingValues::Dates => (Type::Date, signed),
            OrderingValues::Floats => (Type::Float, Cell::real(f64::from(plain) / 2.0 - 1.0)),
            OrderingValues::Doubles if plain % 8 == 3 => (Type::Double, Cell::real(f64::NAN)),
            OrderingValues::Doubles => (Type::Double, Cell::real(f64::from(plain) / 2.0 - 1.0)),
            OrderingValues::Texts => {
                (Type::Text, Cell::Text(format!("{}{}", plain / 2, ["\u{ffff}", "\u{10000}"][plain as usize % 2])))
            }
        }
    }

    /// Every column of a row, in the order of the input.
    fn columns(&self, row: &InputRow, evolution: Evolution) -> Vec<(String, (Type, Cell))> {
        let keys: BTreeMap<_, _> = self.key_names().map(|name| (name.clone(), self.key_column(name, row))).collect();
        let value = || (Type::Long, Cell::Number(row.value.into()));
        let marker = match self.merging.marker {
            Some(name) => (name, (Type::Text, Cell::Text(if row.deleted { "D" } else { "U" }.to_owned()))),
            None => ("_hoodie_is_deleted", (Type::Boolean, Cell::Boolean(row.deleted))),
        };
        let marker = Some(marker).filter(|_| !self.content.lacks_delete_mark);
        let known = [(ORDERING, self.ordering_column(row)), (VALUE, value())].into_iter().chain(marker);
        let drawn = self.content.columns.iter().zip(0..).map(|(kind, at): (_, u64)| {
            let kind = if evolution.widens { kind.widened() } else { kind.clone() };
            let cell = Cell::draw(&kind, &mut Rng::with_seed(u64::from(row.value) << 8 | at).fork());
            (format!("c{at}"), (kind, cell))
        });
        let added = evolution.adds_column.then(|| (ADDED.to_owned(), value()));
        let mut columns: Vec<_> =
            keys.into_iter().chain(known.map(|(name, it)| (name.to_owned(), it))).chain(drawn).collect();
        columns.extend(self.content.shifting_columns(row.value));
        let fillable = self.merging.columns(row.value, &columns).into_iter().enumerate();
        columns.extend(fillable.filter(|(at, _)| evolution.omits.get(*at) != Some(&true)).map(|it| it.1).chain(added));
        columns
    }

    /// The dotted paths that a filter can test, with their types.
    pub fn leaves(&self) -> Vec<(String, Type)> {
        let columns = self.columns(&InputRow::default(), Evolution { adds_column: true, ..Evolution::default() });
        let mut left: Vec<_> = columns.into_iter().map(|(name, (kind, _))| (name, kind)).collect();
        let mut leaves = Vec::from_iter(self.content.shifts_to.clone().map(|kind| (BACK.to_owned(), kind)));
        while let Some((path, kind)) = left.pop() {
            match kind {
                Type::Struct(fields) => left.extend((0..).map(|at| format!("{path}.f{at}")).zip(fields)),
                Type::List(_) | Type::Map(_) => {}
                _ => leaves.push((path, kind)),
            }
        }
        leaves
    }

    pub fn names(&self) -> Vec<String> {
        self.columns(&InputRow::default(), Evolution::default()).into_iter().map(|(name, _)| name).collect()
    }

    /// A column in which rows share values, and that a secondary index can have.
    pub fn repeating_column(&self) -> String {
        let found = self.content.columns.iter().position(|kind| matches!(kind, Type::Text | Type::Int | Type::Long));
        found.map_or(ORDERING.to_owned(), |at| format!("c{at}"))
    }

    pub fn column_of_ints(&self) -> Option<String> {
        self.content.columns.iter().position(|kind| *kind == Type::Int).map(|at| format!("c{at}"))
    }

    fn batch(&self, rows: &[InputRow], evolution: Evolution) -> RecordBatch {
        let rows: Vec<_> = rows.iter().map(|row| self.columns(row, evolution)).collect();
        let column = |(at, (name, (kind, _))): (u32, (String, _))| {
            let cells: Vec<_> = rows.iter().map(|row: &Vec<(String, (Type, Cell))>| &row[at as usize].1.1).collect();
            let is_never_null = [KEY, VALUE].contains(&name.as_str())
                || (name == ORDERING && self.content.ordering != OrderingValues::Sparse);
            (name, array(&kind, &cells), !(is_never_null && self.content.has_required_columns))
        };
        RecordBatch::try_from_iter_with_nullable(
            (0_u32..).zip(self.columns(&InputRow::default(), evolution)).map(column),
        )
        .expect("every column has a value for each row")
    }

    /// The input of a write: at least one batch.
    pub fn input(&self, rows: &[InputRow], evolution: Evolution) -> Vec<RecordBatch> {
        let batch = self.batch(rows, evolution);
        match rows.first().filter(|_| self.content.varies_form) {
            Some(row) => forms::varied(batch, row.value, self.content.is_declared),
            None => vec![batch],
        }
    }

    fn identify_by(&self, cell_of: impl Fn(&str) -> Cell) -> RowId {
        let value = |name: &str| match (self.key_column(name, &InputRow::default()).0, cell_of(name)) {
            (_, Cell::Text(text)) => text.into(),
            (Type::Date, days @ Cell::Number(_)) => {
                let date = array_value_to_string(&array(&Type::Date, &[&days]), 0).unwrap_or_default();
                if self.has_slash_dates && name == PART { date.replace('-', "/") } else { date }.into()
            }
            (_, Cell::Number(number)) => Value::Int(number as i64),
            _ => Value::Null,
        };
        let fields = self.key_names().map(|name| (name.clone(), value(name))).collect();
        self.generator.identify(&fields, 0, 0).unwrap_or(RowId::new(Value::Null, Value::Null))
    }

    pub fn identify(&self, row: &InputRow) -> RowId {
        self.identify_by(|name| self.key_column(name, row).1)
    }

    pub fn partition(&self, row: &InputRow) -> Value {
        self.identify(row).partition
    }

    fn ordering_value(&self, cell: &Cell) -> Value {
        let column = array(&self.ordering_column(&InputRow::default()).0, &[cell]);
        ordering_values(&column).into_iter().flatten().next().unwrap_or_default()
    }

    /// A row that was read with its meta columns. Whatever is missing is null, for the judge to find.
    pub fn model_row(&self, cells: &Cells) -> Row {
        let value = |name| match Cell::at(cells, name) {
            Cell::Text(text) => text.as_str().into(),
            Cell::Number(number) => Value::Int(*number as i64),
            _ => Value::Null,
        };
        Row {
            id: match self.has_meta_columns {
                true => RowId { partition: value(PARTITION_PATH), key: value(RECORD_KEY) },
                false => self.identify_by(|name| Cell::at(cells, name).clone()),
            },
            ordering: self.ordering_value(Cell::at(cells, ORDERING)),
            payload: value(VALUE),
            fillable: self.merging.values(cells),
            written: value(COMMIT_TIME).to_string().parse().unwrap_or(0),
        }
    }

    /// The data columns of `input` once it is stored in `partition`. A path has the last word on what is printed in it.
    pub fn stored(&self, input: &InputRow, evolution: Evolution, partition: &Value) -> Cells {
        let mut cells: Cells = self.columns(input, evolution).into_iter().map(|(name, it)| (name, it.1)).collect();
        let mut places = (0..PARTITIONS).map(|partition| InputRow { partition, ..*input });
        if self.config.key_scope == KeyScope::GlobalStaying
            && let Some(there) = places.find(|there| self.partition(there) == *partition)
        {
            for level in &self.generator.partition_fields {
                if let PartitionField::Simple(name) = level {
                    cells.insert(name.clone(), self.key_column(name, &there).1);
                }
            }
        }
        cells.retain(|_, cell| *cell != Cell::Null);
        cells
    }

    pub fn condition(&self, predicate: &Predicate) -> Condition {
        match predicate {
            Predicate::And(parts) => Condition::And(parts.each_ref().map(|part| self.condition(part)).into()),
            Predicate::Or(parts) => Condition::Or(parts.each_ref().map(|part| self.condition(part)).into()),
            Predicate::Not(part) => Condition::Not(self.condition(part).into()),
            Predicate::Test { column, test, like } => {
                let path = column.trim_start_matches("before.").trim_start_matches("after.");
                let kind = self.leaves().into_iter().find(|(leaf, _)| leaf == path).map_or(Type::Text, |it| it.1);
                let literal = |row: InputRow| match path {
                    RECORD_KEY => Cell::Text(self.identify(&row).key.to_string()),
                    PARTITION_PATH => Cell::Text(self.partition(&row).to_string()),
                    _ => {
                        let evolution = Evolution { adds_column: true, ..Evolution::default() };
                        let cells = self.stored(&row, evolution, &self.partition(&row));
                        let is_shifted = path == BACK && (self.content.shifts_to.is_some() || row.value % 2 == 1);
                        Cell::at(&self.content.shifted(cells, Shifted::default().by(is_shifted.into())), path).clone()
                    }
                };
                Condition::Test { column: column.clone(), kind, test: *test, literals: like.map(literal) }
            }
        }
    }

    /// The filter of a delete-where, for the engine and for the model.
    pub fn deleted_where(&self, condition: schedule::Condition, write: &Write) -> (Condition, Filter) {
        let row = write.rows.first().copied().unwrap_or_default();
        let (column, filter) = match condition {
            schedule::Condition::OrderingBelow => {
                (ORDERING, Filter::OrderingBelow(self.ordering_value(&self.ordering_column(&row).1)))
            }
            schedule::Condition::ValueBelow => (VALUE, Filter::PayloadBelow(i64::from(row.value).into())),
        };
        (self.condition(&Predicate::Test { column: column.to_owned(), test: Test::Below, like: [row; 2] }), filter)
    }

    /// What a write means. A keyless table may give its rows any keys, so those are taken from what was `stored`.
    pub fn meaning<'a>(&self, write: &Write, stored: impl Iterator<Item = &'a Row> + Clone) -> Operation {
        let generated_key = |row: &InputRow| {
            let mut stored = stored.clone().filter(|_| self.generator.key_fields.is_empty());
            stored.find(|stored| stored.payload == i64::from(row.value).into()).map(|stored| stored.id.key.clone())
        };
        let id =
            |row| generated_key(row).map_or_else(|| self.identify(row), |key| RowId::new(self.partition(row), key));
        let ids = || write.rows.iter().map(id);
        let record = |(id, row): (RowId, &InputRow)| {
            let ordering = self.ordering_value(&self.ordering_column(row).1);
            match row.deleted {
                true => Record::ordered_delete(id, ordering),
                false if self.merging.blends() => {
                    let fillable = self.merging.values(&self.stored(row, write.into(), &id.partition));
                    Record::put(id, ordering, i64::from(row.value)).with_fillable(fillable)
                }
                false => Record::put(id, ordering, i64::from(row.value)),
            }
        };
        let records = || ids().zip(&write.rows).map(record).collect::<Vec<_>>();
        // A write that looks nothing up leaves out the rows that are marked as deleted.
        let live = || ids().zip(&write.rows).filter(|(_, row)| !row.deleted).map(record).collect::<Vec<_>>();
        let inserted = || if self.combines_inserts { self.config.combine(&live()) } else { live() };
        match write.kind {
            WriteKind::Upsert => Operation::Upsert(records()),
            WriteKind::Insert | WriteKind::BulkInsert => Operation::Insert(inserted()),
            WriteKind::Delete if self.deletes_everywhere => {
                let everywhere = |row| (0..PARTITIONS).map(move |partition| InputRow { partition, ..row });
                let rows = write.rows.iter().copied().flat_map(everywhere);
                Operation::Delete(rows.map(|row| self.identify(&row)).collect())
            }
            WriteKind::Delete => Operation::Delete(ids().collect()),
            WriteKind::DeleteWhere(condition) => Operation::DeleteWhere(self.deleted_where(condition, write).1),
            WriteKind::Overwrite => Operation::Overwrite(inserted()),
            WriteKind::OverwriteTable => Operation::OverwriteTable(inserted()),
            WriteKind::DropPartition => Operation::DropPartitions(ids().map(|id| id.partition).collect()),
            WriteKind::Update(condition) => {
                Operation::Merge(Vec::new(), vec![Clause::UpdateUnmatched(self.deleted_where(condition, write).1)])
            }
            WriteKind::Reinstate { to, .. } => Operation::Reinstate(to),
            WriteKind::Merge(clauses) => Operation::Merge(records(), clauses_of(clauses, write).1),
        }
    }
}

/// The clauses of a merge, for the engine and for the model.
pub(crate) fn clauses_of(clauses: Clauses, write: &Write) -> (String, Vec<Clause>) {
    let bound = i64::from(write.rows.first().map_or(0, |row| row.value / 2));
    let (is_old, old) = (format!("AND target.{VALUE} < {bound}"), Filter::PayloadBelow(bound.into()));
    let update = ("MATCHED THEN UPDATE SET *".to_owned(), Clause::UpdateMatched);
    let insert = ("NOT MATCHED THEN INSERT *".to_owned(), Clause::Insert);
    let chosen = match clauses {
        Clauses::UpdateOrInsert => vec![update, insert],
        Clauses::DeleteOrInsert => vec![("MATCHED THEN DELETE".to_owned(), Clause::DeleteMatched(None)), insert],
        Clauses::DeleteOrUpdate => {
            vec![(format!("MATCHED {is_old} THEN DELETE"), Clause::DeleteMatched(Some(old))), update]
        }
        Clauses::Mirror => {
            vec![update, insert, (format!("NOT MATCHED BY SOURCE {is_old} THEN DELETE"), Clause::DeleteUnmatched(old))]
        }
    };
    chosen.into_iter().map(|(text, clause)| (format!("WHEN {text} "), clause)).unzip()
}
