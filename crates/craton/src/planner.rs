//! From a parsed statement to a logical plan, opening the files that it names.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use craton_dialect::DialectPlanner;
use craton_formats::Inference;
use craton_sql as sql;
use craton_sql::{Catalog, DerivedTables, Notes, TakenTable};
use craton_types::QueryContext;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr as logical;
use datafusion::logical_expr::{DdlStatement, DmlStatement, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use crate::registered::Registered;
use crate::sources::{self, Listings};
use crate::{Query, analysis, catalogs, information_schema, tables};

const MAX_VIEW_DEPTH: usize = 64;

/// Tables that one statement alone can see, by their names.
pub(crate) type Inputs = Vec<(String, LogicalPlan)>;

/// What one statement found when it was first planned, and must find when it is planned again.
pub(crate) struct Found {
    pub query: QueryContext,
    files: Listings,
    frames: Mutex<HashMap<TableReference, Query>>,
    registered: Weak<Registered>,
}

impl Found {
    pub fn new(registered: &Arc<Registered>, query: QueryContext) -> Self {
        let (files, frames) = Default::default();
        Self { query, files, frames, registered: Arc::downgrade(registered) }
    }

    fn frames(&self) -> MutexGuard<'_, HashMap<TableReference, Query>> {
        self.frames.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Planner {
    context: SessionContext,
    /// Each view's statement, by its text. A view is planned afresh at each use, so that it sees
    /// its files as they are then.
    views: Mutex<HashMap<String, ast::Statement>>,
}

impl Planner {
    pub fn new(context: SessionContext) -> Self {
        Self { context, views: Mutex::default() }
    }

    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// The plan, and the notes on the columns of the table that it may create.
    pub async fn plan(
        &self,
        statement: Statement,
        inputs: &Inputs,
        inference: Inference,
        found: &Found,
    ) -> Result<(LogicalPlan, Notes)> {
        self.plan_with_notes(statement, inputs, inference, found, 0).await
    }

    fn plan_within_views<'a>(
        &'a self,
        statement: Statement,
        inputs: &'a [(String, LogicalPlan)],
        inference: Inference,
        found: &'a Found,
        depth: usize,
    ) -> BoxFuture<'a, Result<LogicalPlan>> {
        let planned = self.plan_with_notes(statement, inputs, inference, found, depth);
        planned.map_ok(|(plan, _)| plan).boxed()
    }

    fn plan_with_notes<'a>(
        &'a self,
        mut statement: Statement,
        inputs: &'a [(String, LogicalPlan)],
        inference: Inference,
        found: &'a Found,
        depth: usize,
    ) -> BoxFuture<'a, Result<(LogicalPlan, Notes)>> {
        async move {
            let mut state = sql::with_dialect(found.query.attach(self.context.state()))?;
            let Some(inner) = innermost(&mut statement)? else {
                return Ok((state.statement_to_plan(statement).await?, Notes::new()));
            };
            let view = matches!(inner, ast::Statement::CreateView(_)).then(|| inner.clone());

            while let Some(query) = sql::pivot_values_query(inner) {
                let query = Statement::Statement(Box::new(query));
                let plan =
                    self.plan_within_views(query, inputs, Inference::AllRows, found, depth).await?;
                sql::list_pivot_values(inner, &self.pivot_values(plan).await?);
            }
            sql::name_output_columns(inner);
            let identities = sql::take_identities(inner);
            sql::refuse_unenforced_rules(inner)?;
            let named = self.plan_calls(inner, inputs, &state, inference, found, depth).await?;
            let catalog = self.open_tables(inner, &named, &state, inference, found, depth).await?;
            let mut notes = sql::bind_names(inner, &catalog)?;
            for (column, identity) in identities {
                notes.entry(column).or_default().identity = Some(identity);
            }
            sql::place_named_arguments(inner)?;
            sql::rewrite_geometry_casts(inner)?;
            sql::rewrite_expressions(inner)?;
            sql::fold_type_arguments(inner, &state);
            sql::resolve_aggregates(inner, &mut state)?;
            sql::mark_expressions(inner);
            state.register_relation_planner(Arc::new(catalog.planned))?;
            let dialect = DialectPlanner::new(Arc::clone(state.config_options()));
            let derived = DerivedTables {
                dialect: dialect.clone(),
                share: craton_query::share,
                nullable: craton_query::nullable,
                without_keys: craton_query::without_keys,
            };
            state.register_relation_planner(Arc::new(derived))?;

            let mut plan = state.statement_to_plan(statement).await?;
            let is_prepared = matches!(plan, LogicalPlan::Statement(_));
            if let Some(insert) = insert_within(&mut plan) {
                tables::plan_insert(insert, is_prepared, &dialect)?;
            }
            if let (LogicalPlan::Ddl(DdlStatement::CreateView(create)), Some(view)) =
                (&mut plan, view)
            {
                if !inputs.is_empty() {
                    // Its text will not find them again, so it keeps the plan that it has now.
                    create.definition = None;
                    return Ok((plan, notes));
                }
                let definition = create.definition.insert(view.to_string());
                self.views
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .insert(definition.clone(), view);
            }
            Ok((plan, notes))
        }
        .boxed()
    }

    /// Plans the calls in `statement` of table functions of whole tables, and adds them to `inputs`.
    async fn plan_calls(
        &self,
        statement: &mut ast::Statement,
        inputs: &[(String, LogicalPlan)],
        state: &SessionState,
        inference: Inference,
        found: &Found,
        depth: usize,
    ) -> Result<Inputs> {
        let mut inputs = inputs.to_vec();
        let parts = sql::take_table_calls(statement, &analysis::FUNCTIONS, inputs.len(), state)?;
        for (name, part) in parts {
            let plan_of = |query| {
                let query = Statement::Statement(query);
                self.plan_within_views(query, &inputs, inference, found, depth)
            };
            let plan = match part {
                TakenTable::Common(query) => craton_query::share(plan_of(query).await?),
                TakenTable::Call(call) => {
                    let mut tables = Vec::new();
                    for table in call.tables {
                        tables.push(plan_of(Box::new(table)).await?);
                    }
                    analysis::plan(&call.function, tables, &call.options)?
                }
            };
            inputs.push((name, plan));
        }
        Ok(inputs)
    }

    /// Runs the query of a pivot's values, and sorts them.
    async fn pivot_values(&self, plan: LogicalPlan) -> Result<Vec<String>> {
        let most = sql::MAX_PIVOT_COLUMNS;
        let rows = self.context.execute_logical_plan(plan).await?.limit(0, Some(most + 1))?;
        let mut values = Vec::new();
        for batch in rows.collect().await? {
            let texts = cast(batch.column(0), &DataType::Utf8View)?;
            values.extend(texts.as_string_view().iter().flatten().map(str::to_owned));
        }
        if values.len() > most {
            return plan_err!(
                "PIVOT would make over {most} columns\nhelp: choose its values with IN (...)"
            );
        }
        values.sort();
        Ok(values)
    }

    /// Plans the files and views that `statement` reads, and looks up its other tables.
    async fn open_tables(
        &self,
        statement: &mut ast::Statement,
        inputs: &[(String, LogicalPlan)],
        state: &SessionState,
        inference: Inference,
        found: &Found,
        depth: usize,
    ) -> Result<Catalog> {
        let mut catalog = Catalog::new(state);
        for (key, file) in sql::extract_files(statement, state)? {
            let every_column_used = sql::uses_every_column(statement);
            let plan =
                sources::open(file, every_column_used, inference, &found.files, state).await?;
            let wide = craton_formats::with_coverings(&plan)?;
            catalog.add_file(key, plan, wide);
        }
        for name in
            state.resolve_table_references(&Statement::Statement(Box::new(statement.clone())))?
        {
            let exact = inputs.iter().find(|(input, _)| input == name.table());
            let folded = || inputs.iter().find(|(input, _)| input.to_lowercase() == name.table());
            if let Some((_, plan)) = exact.or_else(folded).filter(|_| name.schema().is_none()) {
                catalog.add_view(name, plan.clone())?;
                continue;
            }
            let is_first_time = inference == Inference::Sample;
            let frame = found.frames().get(&name).filter(|_| !is_first_time).cloned();
            if let Some(frame) = frame {
                catalog.add_view(name, frame.plan_at(inference).await?)?;
                continue;
            }
            if information_schema::is_columns(&name) {
                let rows = information_schema::columns(&self.context).await?;
                catalog.add_view(name, self.context.read_batch(rows)?.into_unoptimized_plan())?;
                continue;
            }
            let Ok(schema) = state.schema_for_ref(name.clone()) else { continue };
            let Some(table) = schema.table(name.table()).await? else {
                if let Some(plan) = catalogs::open(&name, &self.context).await? {
                    catalog.add_view(name, plan)?;
                }
                continue;
            };
            // By the next time, the name may stand for a frame that reads this very statement.
            if let Some(registered) = found.registered.upgrade().filter(|_| is_first_time) {
                let frame = registered.query_of(&table);
                found.frames().extend(frame.map(|frame| (name.clone(), frame)));
            }
            let view = table.get_table_definition().and_then(|definition| {
                self.views.lock().unwrap_or_else(PoisonError::into_inner).get(definition).cloned()
            });
            let Some(view) = view else {
                catalog.tables.insert(name, tables::noted_schema(&table));
                continue;
            };
            if depth == MAX_VIEW_DEPTH {
                return plan_err!(
                    "view {name} reads itself, or views are nested over {MAX_VIEW_DEPTH} deep"
                );
            }
            let (plan, notes) = self
                .plan_with_notes(
                    Statement::Statement(Box::new(view)),
                    &[],
                    inference,
                    found,
                    depth + 1,
                )
                .await?;
            if let LogicalPlan::Ddl(DdlStatement::CreateView(create)) = plan {
                catalog.view_notes.insert(name.clone(), notes);
                catalog.add_view(name, Arc::unwrap_or_clone(create.input))?;
            }
        }
        Ok(catalog)
    }
}

/// The `INSERT` that `plan` carries out, explains or prepares, if there is one.
fn insert_within(plan: &mut LogicalPlan) -> Option<&mut DmlStatement> {
    let inner = match plan {
        LogicalPlan::Dml(insert) => return Some(insert),
        LogicalPlan::Analyze(analyze) => &mut analyze.input,
        LogicalPlan::Explain(explain) => &mut explain.plan,
        LogicalPlan::Statement(logical::Statement::Prepare(prepare)) => &mut prepare.input,
        _ => return None,
    };
    insert_within(Arc::make_mut(inner))
}

/// The standard SQL statement inside any `EXPLAIN`, if there is one.
fn innermost(statement: &mut Statement) -> Result<Option<&mut ast::Statement>> {
    if let Statement::Statement(inner) = statement
        && let ast::Statement::ExplainTable { table_name, describe_alias, .. } = &**inner
        && *describe_alias != ast::DescribeAlias::Explain
    {
        // As a query, the table may be a file too.
        let query =
            DFParser::parse_sql(&format!("DESCRIBE SELECT * FROM {table_name}"))?.pop_front();
        *statement = query.unwrap_or_else(|| statement.clone());
    }
    match statement {
        Statement::Statement(inner) => Ok(Some(inner)),
        Statement::Explain(explain) => innermost(&mut explain.statement),
        Statement::Reset(_) => Ok(None),
        // DataFusion's own readers and writers know nothing of geometry.
        Statement::CopyTo(_) => not_impl_err!("EXPLAIN COPY\nhelp: explain its query"),
        Statement::CreateExternalTable(_) => {
            not_impl_err!(
                "CREATE EXTERNAL TABLE\nhelp: use CREATE VIEW name AS SELECT * FROM 'path'"
            )
        }
    }
}
