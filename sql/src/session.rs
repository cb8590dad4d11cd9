//! Statements on named tables.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemorySchemaProvider, TableProvider};
use datafusion::common::TableReference;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Insert, ObjectName, ObjectNamePart, SetExpr, TableFactor, TableObject};
use drawstring::{Result, Rows, Table};
use futures::{StreamExt, TryStreamExt};

use crate::error::{engine_error, invalid};
use crate::planner::Planner;
use crate::target::Target;
use crate::time_travel::{SCHEMA_PREFIX, parse};
use crate::{HudiTable, dialect, insert, merge, update};

/// With less, DataFusion cannot merge what it has spilled.
const POOL_BYTES_MIN: usize = 64 << 20;

/// Runs SQL on Hudi tables. A statement sees one snapshot of each table that it names.
///
/// `name TIMESTAMP AS OF 'time'` and `name FOR SYSTEM_TIME AS OF 'time'` read a table as it was.
#[derive(Clone, Debug)]
pub struct Session {
    tables: BTreeMap<String, Table>,
    pushes_filters: bool,
}

impl Default for Session {
    fn default() -> Self {
        Self { tables: BTreeMap::new(), pushes_filters: true }
    }
}

impl Session {
    /// A session without tables.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a table a name, in which case does not matter.
    #[must_use]
    pub fn table(mut self, name: &str, table: Table) -> Self {
        self.tables.insert(name.to_lowercase(), table);
        self
    }

    /// As [`HudiTable::push_down`].
    #[must_use]
    pub fn push_down(self, pushes_filters: bool) -> Self {
        Self { pushes_filters, ..self }
    }

    /// Runs one statement. One that changes a table commits while its result, the numbers of rows, is read.
    pub async fn run(&self, sql: &str) -> Result<(SchemaRef, Rows)> {
        let statement = parse(sql)?;
        if let Statement::Statement(inner) = &statement
            && let Some(name) = changed_table(inner)?
        {
            let target = Target::begin(self.writable(name)?).await?;
            let state = self.context(&statement, Some(&target)).await?.state();
            let (table, pushes_filters) = (&target.table, self.pushes_filters);
            let planner = &Planner { state, pushes_filters, memory_budget: table.memory_budget() };
            let change = match &**inner {
                ast::Statement::Update(it) => update::update(planner, it).await?,
                ast::Statement::Delete(it) => update::delete(planner, it).await?,
                ast::Statement::Merge(it) => merge::merge(planner, it, table).await?,
                ast::Statement::Insert(it) => insert::insert(planner, it, table).await?,
                other => return Err(invalid(format!("{other} is not supported"))),
            };
            return Ok(target.result(change));
        }
        let context = self.context(&statement, None).await?;
        let plan = context.state().statement_to_plan(statement).await.map_err(engine_error)?;
        // A table or a view that it made would be gone with the statement.
        SQLOptions::new().with_allow_ddl(false).verify_plan(&plan).map_err(engine_error)?;
        rows_of(context.execute_logical_plan(plan).await.map_err(engine_error)?).await
    }

    fn writable(&self, name: &ObjectName) -> Result<&Table> {
        let [ObjectNamePart::Identifier(name)] = &name.0[..] else {
            return Err(invalid(format!("{name} cannot be written to")));
        };
        self.tables.get(&name.value.to_lowercase()).ok_or_else(|| invalid(format!("there is no table {name}")))
    }

    /// Has the tables that `statement` names. A table with several names has one snapshot under all of them.
    async fn context(&self, statement: &Statement, target: Option<&Target>) -> Result<SessionContext> {
        let state = target.map_or_else(|| Ok(SessionStateBuilder::new()), |it| spilling(it.table.memory_budget()))?;
        let context = dialect::context(state);
        let mut pinned = BTreeMap::from_iter(target.map(|it| (it.table.location(), it.provider.clone())));
        for name in context.state().resolve_table_references(statement).map_err(engine_error)? {
            let Some(table) = self.tables.get(&name.table().to_lowercase()) else { continue };
            let provider = match name.schema().map(|schema| (schema, schema.strip_prefix(SCHEMA_PREFIX))) {
                Some((schema, Some(time))) => {
                    add_schema(&context, schema)?;
                    HudiTable::of_query(table.read().as_of(time)).await?
                }
                Some(_) => continue,
                None => match pinned.entry(table.location()) {
                    Entry::Occupied(first) => first.get().shared_with(table),
                    Entry::Vacant(none) => {
                        none.insert(HudiTable::for_one_statement(table, table.read().pin().await?).await?).clone()
                    }
                },
            };
            context.register_table(name, Arc::new(provider.push_down(self.pushes_filters))).map_err(engine_error)?;
        }
        Ok(context)
    }
}

/// Sorts, joins and aggregates go to disk beyond a quarter of `budget`, and leave the rest to the write.
fn spilling(budget: usize) -> Result<SessionStateBuilder> {
    let pool = Arc::new(FairSpillPool::new((budget / 4).max(POOL_BYTES_MIN)));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().map_err(engine_error)?;
    // A hash join cannot spill.
    let config = SessionConfig::new().set_bool("datafusion.optimizer.prefer_hash_join", false);
    let config = config.with_sort_spill_reservation_bytes(1 << 20);
    Ok(SessionStateBuilder::new().with_config(config).with_runtime_env(runtime))
}

/// The target of a statement that DataFusion does not carry out by itself.
fn changed_table(statement: &ast::Statement) -> Result<Option<&ObjectName>> {
    let target = match statement {
        ast::Statement::Update(update) => &update.table.relation,
        ast::Statement::Delete(delete) => update::table_of(delete)?,
        ast::Statement::Merge(merge) => &merge.table,
        ast::Statement::Insert(Insert { table: TableObject::TableName(name), .. }) => return Ok(Some(name)),
        ast::Statement::Query(query)
            if matches!(*query.body, SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_)) =>
        {
            return Err(invalid("WITH before UPDATE, DELETE or MERGE is not supported; put it in the subquery"));
        }
        _ => return Ok(None),
    };
    match target {
        TableFactor::Table { name, alias, args: None, version: None, sample: None, partitions, .. }
            if partitions.is_empty() && alias.iter().all(|alias| alias.columns.is_empty()) =>
        {
            Ok(Some(name))
        }
        other => Err(invalid(format!("{other} cannot be written to; give a table's name, and perhaps an alias"))),
    }
}

fn add_schema(context: &SessionContext, name: &str) -> Result<()> {
    let catalog = context.catalog_names().first().and_then(|catalog| context.catalog(catalog));
    let catalog = catalog.ok_or_else(|| invalid("DataFusion has no catalog"))?;
    if catalog.schema(name).is_none() {
        catalog.register_schema(name, Arc::new(MemorySchemaProvider::new())).map_err(engine_error)?;
    }
    Ok(())
}

pub(crate) async fn rows_of(frame: DataFrame) -> Result<(SchemaRef, Rows)> {
    let rows = frame.execute_stream().await.map_err(engine_error)?;
    Ok((rows.schema(), rows.map_err(engine_error).boxed()))
}

/// Runs a query, which can change nothing, on the one table that `placeholder` stands for.
pub(crate) async fn query_one(
    sql: &str,
    placeholder: &str,
    table: Arc<dyn TableProvider>,
) -> Result<(SchemaRef, Rows)> {
    // Of two rows with one key the later wins, so a query must not shuffle them among threads.
    let context =
        dialect::context(SessionStateBuilder::new().with_config(SessionConfig::new().with_target_partitions(1)));
    context.register_table(TableReference::bare(placeholder), table).map_err(engine_error)?;
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    let frame = context.sql_with_options(&name_placeholder(sql, placeholder)?, read_only).await;
    rows_of(frame.map_err(engine_error)?).await
}

/// Puts a placeholder such as `<SRC>` in double quotes, except where it is part of a text.
fn name_placeholder(sql: &str, placeholder: &str) -> Result<String> {
    if !sql.contains(placeholder) {
        return Err(invalid(format!("the query does not read {placeholder}: {sql}")));
    }
    let name = |(at, part): (usize, &str)| match at % 2 {
        0 => part.replace(placeholder, &format!("\"{placeholder}\"")),
        _ => part.to_owned(),
    };
    Ok(sql.split('\'').enumerate().map(name).collect::<Vec<_>>().join("'"))
}
