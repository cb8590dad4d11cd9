//! Plans an update or a merge: which stored rows it meets, and which rows it inserts.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};

use super::Operation;
use super::conform::conform;
use super::edit::{Edit, Sides, TARGET, data_fields, resolved};
use super::evolve::find_field;
use super::keying::Keying;
use super::plan::routes_of;
use super::route::{Load, Routes, Target};
use super::stage::{Role, Staged};
use super::table_schema::FoundSchema;
use crate::context::Context;
use crate::expr::{Action, Clause, Filter, Meeting, Merge};
use crate::format::schema::untyped;
use crate::options::Concurrency;
use crate::read::{Read, ReadSchema, input_schema};
use crate::spool::{Chunk, Spool};
use crate::view::Snapshot;
use crate::{Error, Result};

pub(super) struct Editing {
    pub edit: Arc<Edit>,
    /// The groups that it may change, each with the source rows of its keys as updates.
    routes: Routes,
}

impl Editing {
    /// `routes` are those of the rows that it inserts.
    pub fn add_to(&self, routes: &mut Routes) -> Result<()> {
        if let Some(chunk) = routes.values().find_map(|load| load.updates.first()) {
            let key = chunk.load()?.column(0).as_string::<i32>().value(0).to_owned();
            return Err(Error::invalid(format!("the merge would insert key {key:?}, which the table has")));
        }
        self.routes.iter().for_each(|(target, load)| routes.entry(target.clone()).or_default().absorb(load.clone()));
        Ok(())
    }
}

async fn open_columns(snapshot: &Snapshot) -> Result<SchemaRef> {
    if snapshot.context.settings.concurrency == Concurrency::NonBlocking {
        return Err(Error::unsupported(
            "an update or a merge must look its rows up, which a non-blocking write does not",
        ));
    }
    input_schema(snapshot).await?.ok_or_else(|| Error::invalid("the table has no columns yet; write to it first"))
}

/// Keys the input of a merge, which keeps its own columns. `None` if it has not even those.
#[crate::boxed]
pub(super) async fn stage_source<'a>(
    snapshot: &'a Snapshot,
    table: &FoundSchema,
    merge: &Merge,
    mut input: BoxStream<'a, Result<RecordBatch>>,
    spool: Option<Spool>,
) -> Result<Option<Staged>> {
    let (context, columns) = (&snapshot.context, open_columns(snapshot).await?);
    let keying = Keying::new(snapshot, table.columns.as_ref(), true).await?;
    if keying.is_keyless() {
        return Err(Error::invalid("the table has no key, so a merge cannot find its rows"));
    }
    let Some(first) = input.try_next().await? else { return Ok(None) };
    let has = |name: &str| find_field(first.schema_ref().fields(), name, columns.fields()).is_some();
    if let Some(name) = keying.key_roots().find(|name| !has(name)) {
        return Err(Error::invalid(format!("the input lacks column `{name}`, by which its rows are matched")));
    }
    let is_anywhere = merge.ignores_partitions || keying.index.is_global() || !keying.roots().all(has);
    // In the table's types they print as the stored keys and paths do.
    let keyed = columns.fields().iter().filter(|field| keying.uses_column(field.name()) && has(field.name()));
    let keyed = FoundSchema::of_columns(Schema::new(keyed.cloned().collect::<Vec<_>>()));
    let mut staged = Staged::empty(context, keying, &keyed, Operation::Upsert)?;
    staged.role = Role::MergeSource;
    staged.spool = spool.unwrap_or(staged.spool);
    let staged = if is_anywhere { staged.in_any_partition() } else { staged };
    staged.filled(context, stream::iter([Ok(first)]).chain(input).boxed()).await.map(Some)
}

/// An update or a merge.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub clauses: &'a [Clause],
    pub is_merge: bool,
    pub source: Option<&'a Staged>,
}

impl<'a> Request<'a> {
    /// The write that carries it out. `blank` is an upsert that has no rows yet, and `query` reads the same snapshot.
    #[crate::boxed]
    pub async fn stage(
        self,
        snapshot: &'a Snapshot,
        table: &'a FoundSchema,
        mut blank: Staged,
        query: Read,
    ) -> Result<Staged> {
        let (context, columns) = (&snapshot.context, open_columns(snapshot).await?);
        if self.clauses.is_empty() {
            return Err(Error::invalid("a merge needs a clause"));
        }
        let source_columns = Arc::new(self.source.and_then(Staged::open_schema).unwrap_or_else(Schema::empty));
        let applicable = self.clauses.iter().filter(|it| self.source.is_some() || it.meeting == Meeting::OnlyInTarget);
        let clauses =
            applicable.map(|it| resolved(it.clone(), &columns, &source_columns)).collect::<Result<Vec<_>>>()?;
        let typed = self.with_first_types(&clauses, &columns, &source_columns)?;
        blank.role = Role::MergeInserts;
        let no_rows = |columns: &SchemaRef| stream::iter([Ok(RecordBatch::new_empty(columns.clone()))]).boxed();
        let staged = blank.clone().filled(context, no_rows(&typed)).await?;
        let layout = table.layout_for(snapshot, staged.schema.as_ref()).await?.1;

        let all = ReadSchema::load(snapshot).await?.columns;
        let dropped: Vec<_> = all.fields().iter().filter(|it| context.is_dropped_column(it.name())).cloned().collect();
        let schema_of = |first: Vec<FieldRef>, more: &[FieldRef]| Arc::new(Schema::new([&first, more].concat()));
        let mut edit = Edit {
            clauses,
            is_merge: self.is_merge,
            columns: schema_of(data_fields(&layout.rows).cloned().collect(), &dropped),
            stored: schema_of(layout.rows.fields().to_vec(), &dropped),
            keying: staged.keying.clone(),
            symbols: staged.symbols.clone(),
            guard: staged.guard.clone(),
            absent: self.source.map(|source| source.absent.clone()).unwrap_or_default(),
            untyped: [Some(&staged), self.source]
                .map(|side| side.map(|it| it.notes.untyped.clone()).unwrap_or_default()),
        };
        // The other meta columns are read only for a clause that names them.
        if edit.check(&source_columns).is_err() {
            let rest: Vec<_> =
                all.fields().iter().filter(|it| layout.rows.index_of(it.name()).is_err()).cloned().collect();
            edit.stored = schema_of(layout.rows.fields().to_vec(), &rest);
            edit.check(&source_columns)?;
        }
        let edit = Arc::new(edit);

        let (mut routes, mut unmatched) = (Routes::new(), Vec::new());
        if let Some(source) = self.source {
            for (target, Load { updates, inserts, .. }) in routes_of(snapshot, source, &layout).await? {
                unmatched.extend(inserts.into_iter().filter(|_| edit.has(Meeting::OnlyInSource)));
                routes.extend((!updates.is_empty()).then(|| (target, Load { updates, ..Load::default() })));
            }
        }
        let mut candidates = Vec::new();
        if let Some(filter) = self.unmatched_filter(&edit.clauses) {
            candidates = query.filter(filter).slices_with_rows().await?;
        }
        let candidates: Vec<_> = candidates.into_iter().map(|it| (it.partition, Target::Group(it.file_id))).collect();
        routes.retain(|target, _| edit.has(Meeting::Matched) || candidates.contains(target));
        candidates.into_iter().for_each(|target| _ = routes.entry(target).or_default());

        // It would only give columns their types.
        if routes.is_empty() && unmatched.is_empty() && typed != columns {
            return blank.filled(context, no_rows(&columns)).await;
        }
        let mut staged = staged.filled(context, inserted_rows(context, &edit, unmatched, typed)).await?;
        for (partition, _) in routes.keys().filter(|_| !staged.is_global) {
            staged.scopes.entry(partition.clone()).or_default();
        }
        staged.edit = Some(Arc::new(Editing { edit, routes }));
        Ok(staged)
    }

    /// `columns`, in which one that has no type yet takes that of the first value that a clause gives it.
    fn with_first_types(self, clauses: &[Clause], columns: &SchemaRef, source: &SchemaRef) -> Result<SchemaRef> {
        let mut fields: Vec<Field> = columns.fields().iter().map(|field| Field::clone(field)).collect();
        for clause in clauses {
            let Action::Set(assignments) = &clause.action else { continue };
            let scope = Sides::empty(clause.meeting, columns, source).scope(self.is_merge)?;
            for assignment in &assignments.0 {
                if let Some(field) =
                    fields.iter_mut().find(|it| *it.name() == assignment.column && untyped::is_open(it))
                    && let own = assignment.own_type(&scope)?
                    && !own.is_null()
                {
                    field.set_data_type(own);
                }
            }
        }
        Ok(Arc::new(Schema::new(fields)))
    }

    /// Passes every stored row that a clause about unmatched ones may apply to.
    fn unmatched_filter(self, clauses: &[Clause]) -> Option<Filter> {
        let conditions = clauses.iter().filter(|it| it.meeting == Meeting::OnlyInTarget).map(|it| it.condition.clone());
        let any = conditions.map(|condition| condition.unwrap_or_else(Filter::everything)).reduce(Filter::or)?;
        Some(if self.is_merge { any.unqualified(TARGET) } else { any })
    }
}

/// What the clauses make of the `unmatched` source rows, in the columns `typed`.
fn inserted_rows<'a>(
    context: &'a Context,
    edit: &Arc<Edit>,
    unmatched: Vec<Chunk>,
    typed: SchemaRef,
) -> BoxStream<'a, Result<RecordBatch>> {
    let edit = edit.clone();
    let insert = move |chunk: Chunk| {
        let (edit, typed) = (edit.clone(), typed.clone());
        context.env.compute(move || {
            let mut rows = chunk.load()?;
            rows.remove_column(0);
            let numbers = UInt32Array::from_iter_values(0..rows.num_rows() as u32);
            let outcomes = edit.decide(Meeting::OnlyInSource, Sides { target: None, source: Some(rows) }, numbers)?;
            let inserted =
                outcomes.iter().filter_map(|outcome| outcome.rows.as_ref()).map(|rows| conform(rows, &typed));
            Ok(stream::iter(inserted.collect::<Vec<_>>()))
        })
    };
    stream::iter(unmatched).then(insert).try_flatten().boxed()
}
