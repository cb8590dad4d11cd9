//! The first pass: which columns the input has, and the type of each.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use drawstring::format::pandas::ROW_NUMBERS;

use super::builder::type_name;
use super::csv::{Layout, Rows};
use super::evidence::{Evidence, FIELDS_MAX, Place, is_untyped};
use super::json::{Json, Objects};
use super::names::{self, NameIndex, quoted};
use super::omissions::Omissions;
use super::options::{InputFormat, InputOptions};
use super::scalars::Notation;
use super::source::Source;
use super::{Target, columnar, common_type, retype};
use crate::{Result, invalid};

#[derive(Default)]
struct Column {
    name: String,
    /// The table's field, if it has one.
    stored: Option<FieldRef>,
    /// From `--column-type`.
    declared: Option<DataType>,
    /// From Parquet and Arrow files.
    carried: Option<DataType>,
    /// Whether those files differ in it.
    varies: bool,
    /// That of such a file in which it has only nulls. It counts only if nothing else gives a type.
    idle: Option<DataType>,
    in_input: bool,
    in_text: bool,
    in_csv: bool,
    evidence: Evidence,
    omissions: Omissions,
}

impl Column {
    fn given_type(&self) -> Option<&DataType> {
        let stored = self.stored.as_ref().map(|field| field.data_type()).filter(|it| !it.is_null());
        self.declared.as_ref().or(self.carried.as_ref()).or(stored)
    }

    /// A column of a given type is looked at only for how it writes dates and numbers.
    fn needs_evidence(&self, has_semicolons: bool) -> bool {
        let may_grow = self.declared.is_none() && self.carried.as_ref().is_some_and(DataType::is_integer);
        let is_open = |it: &DataType| it.is_temporal() || is_untyped(it) || has_semicolons && it.is_numeric();
        may_grow || self.given_type().is_none_or(is_open)
    }

    /// Settles what Parquet and Arrow files carry, once all files have been seen.
    fn reconcile(&mut self, notation: &Notation) {
        let stored = self.stored.as_ref().map(|field| field.data_type()).filter(|it| !it.is_null());
        self.carried = match (self.carried.take(), stored) {
            (None, None) if !self.in_text => self.idle.take(),
            (Some(carried), Some(stored)) if self.varies || self.in_text => {
                Some(common_type::for_stored(stored, &carried))
            }
            (Some(carried), None) if carried.is_integer() && self.in_text && self.declared.is_none() => {
                let in_text = self.evidence.infer(&self.name, notation).ok().filter(DataType::is_numeric);
                in_text.and_then(|it| common_type::of(&carried, &it, None).ok()).or(Some(carried))
            }
            (carried, _) => carried,
        };
    }

    fn is_struct(&self) -> bool {
        matches!(self.given_type(), Some(DataType::Struct(_)))
    }
}

fn no_column(name: &str) -> crate::Error {
    invalid(format!("--column-type names {}, which is not a column", quoted(name)))
}

/// How one file's columns map to the input's.
#[derive(Clone, Debug)]
pub struct FilePlan {
    pub source: Source,
    pub layout: Option<Layout>,
    /// The names that the file gives its columns. In JSON each row has its own.
    pub names: Vec<String>,
}

pub struct Survey<'a> {
    options: &'a InputOptions,
    target: &'a Target,
    columns: Vec<Column>,
    index: NameIndex,
    /// The names that mark a line as a header.
    known: NameIndex,
    /// Those that the first file or row of a partial upsert has.
    assigned: Option<BTreeSet<usize>>,
    pub rows: Option<u64>,
}

impl<'a> Survey<'a> {
    pub fn new(options: &'a InputOptions, target: &'a Target) -> Self {
        let fields = || target.schema.iter().flat_map(|schema| schema.fields()).filter(|it| !names::is_meta(it.name()));
        let column = |field: &FieldRef| Column {
            name: field.name().clone(),
            stored: Some(field.clone()),
            omissions: Omissions::of(field),
            ..Column::default()
        };
        Self {
            options,
            target,
            columns: fields().map(column).collect(),
            index: NameIndex::of(fields().map(|field| field.name())),
            known: NameIndex::of(fields().map(|field| field.name()).chain(&target.key).chain(&target.also_needed)),
            assigned: None,
            rows: Some(0),
        }
    }

    /// The column that a name of the input fills, added if it is new. None if it is left out.
    fn column(&mut self, name: &str) -> Result<Option<usize>> {
        let position = match self.index.find(name) {
            Some(position) => position,
            None if names::is_meta(name) || self.leaves_out_new(name) => return Ok(None),
            None if self.columns.len() == FIELDS_MAX => {
                return Err(invalid(format!("the input has more than {FIELDS_MAX} columns")));
            }
            None => {
                let legal = names::legal(name);
                if legal != name.trim() {
                    log::warn!("column {} is named {legal}, as Hudi allows only letters, digits and _", quoted(name));
                }
                self.index.insert(name, self.columns.len());
                self.columns.push(Column { name: legal, ..Column::default() });
                self.columns.len() - 1
            }
        };
        let column = &mut self.columns[position];
        if !column.in_input {
            let mut declared = self.options.column_type.iter();
            column.declared = declared.rfind(|it| names::folded(&it.0) == names::folded(name)).map(|it| it.1.clone());
            column.in_input = true;
        }
        Ok(Some(position))
    }

    fn leaves_out_new(&self, name: &str) -> bool {
        self.target.schema.is_some()
            && self.keeps_schema()
            && (self.target.is_delete || !self.target.marks_deletes(name))
    }

    fn keeps_schema(&self) -> bool {
        self.options.ignore_new_columns || self.target.is_delete
    }

    /// The columns of a file's header, no two of which may be the same.
    fn header(&mut self, header: &[String]) -> Result<Vec<Option<usize>>> {
        let mut positions = Vec::new();
        for name in header {
            let position = if name.is_empty() { None } else { self.column(name)? };
            if let Some(earlier) = positions.iter().position(|&other| other == position && position.is_some()) {
                let (first, second) = (quoted(&header[earlier]), quoted(name));
                return Err(invalid(format!("{first} and {second} name the same column; rename one")));
            }
            positions.push(position);
        }
        Ok(positions)
    }

    /// Reads a file through. None if it has no columns at all.
    pub fn add(&mut self, source: &Source) -> Result<Option<FilePlan>> {
        let mut plan = FilePlan { source: source.clone(), layout: None, names: Vec::new() };
        let rows = match source.format {
            InputFormat::Csv | InputFormat::Tsv => {
                let Some(layout) = Layout::detect(source, self.options, &self.known)? else { return Ok(None) };
                let rows = self.add_csv(source, &layout)?;
                (plan.names, plan.layout) = (layout.names.clone(), Some(layout));
                Some(rows)
            }
            InputFormat::Json | InputFormat::Jsonl => match self.add_json(source, &mut plan.names)? {
                0 => return Ok(None),
                rows => Some(rows),
            },
            InputFormat::Parquet | InputFormat::Arrow => self.add_columnar(source, &mut plan.names)?,
        };
        self.rows = self.rows.zip(rows).map(|(sum, rows)| sum + rows);
        let own = NameIndex::of(&plan.names);
        plan.source.folder_values.retain(|(name, _)| own.find(name).is_none());
        for (name, value) in &plan.source.folder_values {
            if let Some(position) = self.column(name)? {
                let place = Place { file: &source.name, line: 1, has_semicolons: false };
                self.columns[position].evidence.observe_field(value, place, &Notation::of(self.options));
            }
        }
        self.check_names(&plan)?;
        self.check_assigned(source, plan.names.iter(), "this file")?;
        Ok(Some(plan))
    }

    fn add_csv(&mut self, source: &Source, layout: &Layout) -> Result<u64> {
        let (notation, has_semicolons) = (Notation::of(self.options), layout.delimiter == b';');
        let (mut watched, mut structs, mut ragged) = (Vec::new(), Vec::new(), None);
        for (field, position) in self.header(&layout.names)?.into_iter().enumerate() {
            let Some(position) = position else { continue };
            (self.columns[position].in_text, self.columns[position].in_csv) = (true, true);
            if self.columns[position].is_struct() {
                structs.push((field, position));
            }
            if self.columns[position].needs_evidence(has_semicolons) {
                watched.push((field, position));
            }
        }
        if layout.names.first().is_some_and(String::is_empty) {
            log::warn!("{}: the first column has no name, and is left out", source.name);
        }
        let (mut rows, mut count, mut first_line) = (Rows::open(source, layout, self.options)?, 0, None);
        while let Some(line) = rows.advance()? {
            // The second pass refuses it, or sets it aside.
            if let Some(fault) = rows.raggedness() {
                ragged.get_or_insert(fault);
                continue;
            }
            count += 1;
            first_line.get_or_insert(line);
            for &(field, position) in &structs {
                let value = rows.value(field).and_then(Json::parse);
                value.iter().for_each(|value| self.columns[position].omissions.observe(value));
            }
            for &(field, position) in &watched {
                if let Some(text) = rows.value(field) {
                    let place = Place { file: &source.name, line, has_semicolons };
                    let column = &mut self.columns[position];
                    match column
                        .given_type()
                        .filter(|it| it.is_nested())
                        .and_then(|it| Some((it.clone(), Json::parse(text)?)))
                    {
                        Some((known, value)) => column.evidence.observe_new_fields(&value, &known, place)?,
                        None => column.evidence.observe_field(text, place, &notation),
                    }
                }
            }
        }
        if let Some(fault) = ragged.filter(|_| count == 0) {
            return Err(fault);
        }
        // A row of units, or a header's second row, is the only text in several columns of numbers or dates.
        let is_spoiled = |&&(_, position): &&(usize, usize)| {
            let stray = self.columns[position].evidence.stray_text();
            stray.is_some_and(|(it, count)| count == 1 && it.file == source.name && Some(it.line) == first_line)
        };
        if count > 2 && self.options.skip_rows.is_none() && watched.iter().filter(is_spoiled).count() > 1 {
            return Err(invalid(format!(
                "line {} has text where the rows below have numbers or dates, like a row of units; \
                 pass --skip-rows 1 to leave it out, or --skip-rows 0 to keep it",
                first_line.unwrap_or_default()
            )));
        }
        Ok(count)
    }

    fn add_json(&mut self, source: &Source, names: &mut Vec<String>) -> Result<u64> {
        let (mut objects, mut count) = (Objects::new(source.open_text()?), 0);
        let (mut in_file, adds_fields) = (Vec::new(), !self.keeps_schema());
        while let Some((line, members)) = objects.read()? {
            count += 1;
            self.check_assigned(source, members.iter().map(|(key, _)| key), format_args!("line {line}"))?;
            for (key, value) in &members {
                let Some(position) = self.column(key)? else { continue };
                in_file.resize(self.columns.len(), false);
                if !std::mem::replace(&mut in_file[position], true) {
                    names.push(key.clone());
                }
                let column = &mut self.columns[position];
                column.in_text = true;
                column.omissions.observe(value);
                let place = Place { file: &source.name, line, has_semicolons: false };
                match column.given_type().filter(|it| it.is_nested()).cloned() {
                    Some(known) if adds_fields || is_untyped(&known) => {
                        column.evidence.observe_new_fields(value, &known, place)?;
                    }
                    None if column.needs_evidence(false) => column.evidence.observe_json(value, place)?,
                    _ => {}
                }
            }
        }
        Ok(count)
    }

    fn add_columnar(&mut self, source: &Source, names: &mut Vec<String>) -> Result<Option<u64>> {
        let (batches, rows) = columnar::open(source)?;
        if source.format == InputFormat::Parquet {
            columnar::check_int96(source)?;
        }
        let schema = batches.schema();
        let is_data =
            |name: &&String| *name != ROW_NUMBERS || self.target.schema.iter().any(|it| it.index_of(name).is_ok());
        names.extend(
            schema.fields().iter().map(|field| Some(field.name()).filter(is_data).cloned().unwrap_or_default()),
        );
        let types = columnar::types_of(source, batches)?;
        for (position, (own, is_blank)) in self.header(names)?.into_iter().zip(&types) {
            let Some(position) = position else { continue };
            let column = &mut self.columns[position];
            let is_zoned =
                |stored: &&_| matches!(arrow::datatypes::Field::data_type(stored), DataType::Timestamp(_, Some(_)));
            if let (DataType::Timestamp(_, None), Some(_)) = (own, self.options.timezone)
                && let Some(stored) = column.stored.as_deref().filter(is_zoned)
            {
                let name = stored.name();
                return Err(invalid(format!(
                    "--timezone is for text; give column {name} its zone before saving the file"
                )));
            }
            if *is_blank {
                column.idle = column.idle.take().or(Some(own.clone()).filter(|it| !it.is_null()));
            } else if column.declared.is_none() {
                let required = column.stored.as_ref().filter(|_| !self.options.null_missing_columns);
                let earlier = column.carried.as_ref().unwrap_or(own);
                let common = common_type::of(earlier, own, required.map(|stored| stored.data_type()));
                column.varies |= earlier != own;
                column.carried = Some(common.map_err(|why| invalid(format!("column {}: {why}", column.name)))?);
            }
        }
        Ok(rows)
    }

    /// Refuses a file that lacks a column that the write needs, and warns of others that it lacks.
    fn check_names(&self, plan: &FilePlan) -> Result<()> {
        let own = NameIndex::of(plan.names.iter().chain(plan.source.folder_values.iter().map(|(name, _)| name)));
        // A dotted name is a field of a struct.
        let is_absent = |name: &&String| own.find(name).or(own.find(name.split('.').next().unwrap_or(""))).is_none();
        let stored =
            || self.columns.iter().filter(|_| !self.target.takes_some_columns()).filter_map(|it| it.stored.as_ref());
        let required = stored().filter(|field| !field.is_nullable()).map(|field| field.name());
        if let Some(name) = self.target.key.iter().chain(&self.target.also_needed).chain(required).find(is_absent) {
            let found: Vec<_> = plan.names.iter().take(20).map(|name| quoted(name)).collect();
            let advice = if plan.layout.is_some() { " (see --delimiter, --header-line and --header)" } else { "" };
            let found = found.join(", ");
            return Err(invalid(format!("there is no column {name}, which the write needs; found {found}{advice}")));
        }
        let absent =
            stored().map(|field| field.name()).filter(is_absent).filter(|name| !self.target.marks_deletes(name));
        let absent = absent.map(String::as_str).collect::<Vec<_>>().join(", ");
        if absent.is_empty() || self.options.null_missing_columns || self.target.keeps_absent {
            return Ok(());
        }
        // JSON commonly leaves its nulls out. In a header, a missing name is more often a mistake.
        if matches!(plan.source.format, InputFormat::Json | InputFormat::Jsonl) {
            log::warn!("{}: its rows get null for the columns that it lacks: {absent}", plan.source.name);
            return Ok(());
        }
        let advice = "`write --partial` keeps their stored values, and --null-missing-columns writes null over them";
        Err(invalid(format!("the file lacks the table's columns {absent}; {advice}")))
    }

    /// A column that only some rows of a partial upsert have would be null in the others, and erase stored values.
    fn check_assigned<'n>(
        &mut self,
        source: &'n Source,
        names: impl Iterator<Item = &'n String>,
        place: impl std::fmt::Display,
    ) -> Result<()> {
        if !self.target.is_partial {
            return Ok(());
        }
        let mut own = BTreeSet::new();
        for name in names.chain(source.folder_values.iter().map(|(name, _)| name)) {
            if !name.is_empty() && !self.target.marks_deletes(name) {
                own.extend(self.column(name)?);
            }
        }
        match self.assigned.get_or_insert_with(|| own.clone()).symmetric_difference(&own).next() {
            Some(&position) => Err(invalid(format!(
                "{place} {} column {}, unlike the rows before it; all rows of a partial write need the same columns",
                if own.contains(&position) { "has" } else { "lacks" },
                self.columns[position].name
            ))),
            None => Ok(()),
        }
    }

    fn is_key(&self, column: &Column) -> bool {
        self.target.key.iter().any(|key| names::folded(key) == names::folded(&column.name))
    }

    /// The fields of the input's batches: the table's in its order, then the new ones.
    pub fn finish(mut self) -> Result<Vec<(FieldRef, Notation)>> {
        let mut nested = Vec::new();
        for (name, declared) in &self.options.column_type {
            match (self.index.find(name), name.split_once('.')) {
                (Some(_), _) => {}
                (None, Some((root, path))) => nested.push((name, self.index.find(root), path, declared)),
                (None, None) if self.target.is_sample => _ = self.column(name)?,
                (None, None) => return Err(no_column(name)),
            }
        }
        if let Some((name, ..)) = nested.iter().find(|(_, root, ..)| root.is_none() && !self.target.is_sample) {
            return Err(no_column(name));
        }
        self.columns.iter_mut().for_each(|column| column.reconcile(&Notation::of(self.options)));
        let mut fields = Vec::new();
        let is_taken = |(_, column): &(usize, &Column)| column.in_input || !self.target.takes_some_columns();
        for (position, column) in self.columns.iter().enumerate().filter(is_taken) {
            let (name, given) = (&column.name, Notation::of(self.options));
            let notation = Notation { order: given.order.or(column.evidence.date_order()), ..given };
            let mut data_type = match column.given_type() {
                Some(given) if given.is_numeric() => {
                    column.evidence.check_points(name).map(|()| given.clone()).map_err(invalid)?
                }
                Some(given) => column.evidence.extend(given, name, &notation).map_err(invalid)?,
                None if self.target.texts.iter().any(|text| names::folded(text) == names::folded(name)) => {
                    DataType::Utf8
                }
                // As numbers, the keys `1.1` and `1.10` would be one record.
                None if column.in_csv && self.is_key(column) && column.evidence.has_fractions() => DataType::Utf8,
                None => column
                    .evidence
                    .infer(name, &notation)
                    .map_err(|problem| invalid(format!("{problem}; --column-type {name}=string keeps it as text")))?,
            };
            let earlier = self.target.earlier.as_ref().and_then(|earlier| earlier.field_with_name(name).ok());
            if let Some(earlier) = earlier.filter(|_| column.given_type().is_none()) {
                data_type = retype::as_earlier(&data_type, earlier.data_type());
            }
            for (name, _, path, declared) in nested.iter().filter(|(_, root, ..)| *root == Some(position)) {
                let changed = retype::with_field(&data_type, path, declared);
                data_type = changed.or(self.target.is_sample.then_some(data_type)).ok_or_else(|| no_column(name))?;
            }
            let is_marker = self.target.marks_deletes(name);
            if column.stored.is_none() && self.target.schema.is_some() && !is_marker {
                self.target.warn_of_new(name, &type_name(&data_type));
            }
            let field = match &column.stored {
                Some(stored) if stored.data_type() == &data_type => Field::clone(stored),
                stored => Field::new(name, data_type, stored.as_ref().is_none_or(|it| it.is_nullable())),
            };
            let absent = match column.in_input {
                true => column.omissions.paths(self.target.is_partial),
                false => vec![name.clone()],
            };
            let is_marked = !absent.is_empty() && !self.options.null_missing_columns && !is_marker;
            let mark = is_marked.then(|| (drawstring::ABSENT_COLUMN.to_owned(), absent.join(",")));
            let metadata = field.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).chain(mark);
            let metadata: std::collections::HashMap<_, _> = metadata.collect();
            let field = Arc::new(field.with_metadata(metadata));
            fields.push((field, notation));
        }
        Ok(fields)
    }
}
