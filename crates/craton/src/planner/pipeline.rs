//! From a syntax tree to a logical plan: plan the tables that it names, rewrite it, and hand it to DataFusion.

use std::sync::{Arc, Mutex, PoisonError};

use craton_catalog::{Contents, Entry, Found, Lifetime};
use craton_dialect::DialectPlanner;
use craton_sql::{
    self as sql, Argument, Catalog, DerivedTables, ExtractedTable, NotesByColumn, TableUse,
};
use craton_types::{Inference, OptionValue, PlanContext, TableCall, TableFunctions};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, TableReference, not_impl_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::sqlparser::ast;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::condition::{Condition, may_leave_unopened};
use super::resolved::ResolvedTables;
use crate::context::StatementContext;
use crate::query::inference_for_errors_over;
use crate::table_functions::reads_files;
use crate::{catalogs, information_schema, resolver, tables, views};

const MAX_VIEW_DEPTH: usize = 64;

/// Tables that one statement alone can see, by their names.
pub(super) type Inputs = Vec<(String, LogicalPlan)>;

/// One attempt to plan a statement, along with the views and the table arguments that it reads.
pub(super) struct Pipeline<'a> {
    pub context: &'a StatementContext,
    /// The tables and views that the statement sees.
    pub contents: &'a Contents,
    functions: &'a TableFunctions,
    resolved: &'a ResolvedTables,
    inference: Inference,
    inference_to_try: Mutex<Inference>,
}

impl<'a> Pipeline<'a> {
    pub fn new(
        context: &'a StatementContext,
        contents: &'a Contents,
        functions: &'a TableFunctions,
        resolved: &'a ResolvedTables,
        inference: Inference,
    ) -> Self {
        Self {
            context,
            contents,
            functions,
            resolved,
            inference,
            inference_to_try: Mutex::default(),
        }
    }

    /// Notes that the statement reads `table`, whose sampled schema may turn out to cause an error.
    pub fn note_samples(&self, table: &LogicalPlan) {
        let mut most = self.inference_to_try.lock().unwrap_or_else(PoisonError::into_inner);
        *most = inference_for_errors_over(table).max(*most);
    }

    /// The inference that would rule out the samples of the tables so far as the cause of an error.
    pub fn inference_to_try(&self) -> Inference {
        *self.inference_to_try.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The plan, and the notes on the columns of the table or view that it may create. `depth` counts
    /// the views that enclose `statement`.
    pub fn plan<'b>(
        &'b self,
        statement: Statement,
        inputs: &'b [(String, LogicalPlan)],
        depth: usize,
    ) -> BoxFuture<'b, Result<(LogicalPlan, NotesByColumn)>> {
        // Views and table arguments come back here, and a recursive future must be boxed.
        self.run_steps(statement, inputs, depth, None).boxed()
    }

    /// Like [`Self::plan`] for the definition of a view, of which the enclosing statement makes `view_use`.
    pub(super) fn plan_view<'b>(
        &'b self,
        definition: Statement,
        view_use: &'b TableUse<'b>,
        depth: usize,
    ) -> BoxFuture<'b, Result<(LogicalPlan, NotesByColumn)>> {
        self.run_steps(definition, &[], depth, Some(view_use)).boxed()
    }

    async fn run_steps(
        &self,
        mut statement: Statement,
        inputs: &[(String, LogicalPlan)],
        depth: usize,
        outer: Option<&TableUse<'_>>,
    ) -> Result<(LogicalPlan, NotesByColumn)> {
        let mut state = sql::with_dialect(self.context.state())?;
        let Some(inner) = innermost(&mut statement)? else {
            return Ok((state.statement_to_plan(statement).await?, NotesByColumn::new()));
        };

        while let Some(query) = sql::pivot_values_query(inner) {
            sql::list_pivot_values(inner, &self.pivot_values(query, inputs, depth).await?);
        }
        sql::name_output_columns(inner);
        sql::expand_catalog_calls(inner);
        if let Some(variables) = state.config().get_extension::<sql::Variables>() {
            variables.bind(inner)?;
        }

        let inputs = self.plan_earlier_tables(inner, inputs).await?;
        let inputs = self.plan_calls_of_tables(inner, &inputs, &state, depth).await?;
        let mut catalog = Catalog::new(&state);
        if matches!(inner, ast::Statement::ShowColumns { .. }) {
            self.plan_stored_views(depth).await;
        }
        self.plan_constant_calls(inner, outer, &mut catalog, &state).await?;
        let names =
            state.resolve_table_references(&Statement::Statement(Box::new(inner.clone())))?;
        for name in names {
            let table_use = TableUse { statement: inner, table: name.table(), outer };
            self.resolve_table(name.clone(), &table_use, &inputs, &mut catalog, &state, depth)
                .await?;
        }

        let notes = sql::bind_names(inner, &catalog)?;
        sql::place_named_arguments(inner)?;
        sql::rewrite_geometry_casts(inner)?;
        sql::rewrite_expressions(inner)?;
        sql::fold_type_arguments(inner, &state);
        sql::resolve_aggregates(inner, &mut state)?;
        sql::mark_expressions(inner);

        state.register_relation_planner(Arc::new(catalog.planned))?;
        let dialect = DialectPlanner::new(Arc::clone(state.config_options()));
        state.register_relation_planner(Arc::new(DerivedTables {
            dialect,
            share: craton_query::share,
            nullable: craton_query::nullable,
            without_keys: craton_query::without_keys,
        }))?;
        let plan = state.statement_to_plan(statement).await?;
        craton_types::check_plan_size(&plan)?;
        Ok((plan, notes))
    }

    pub async fn plan_query(
        &self,
        query: Box<ast::Statement>,
        inputs: &[(String, LogicalPlan)],
        depth: usize,
    ) -> Result<LogicalPlan> {
        Ok(self.plan(Statement::Statement(query), inputs, depth).await?.0)
    }

    /// Runs the query of a pivot's values, which become its columns, and sorts them.
    async fn pivot_values(
        &self,
        query: ast::Statement,
        inputs: &[(String, LogicalPlan)],
        depth: usize,
    ) -> Result<Vec<String>> {
        let exact = Self::new(
            self.context,
            self.contents,
            self.functions,
            self.resolved,
            Inference::AllRows,
        );
        let plan = exact.plan_query(Box::new(query), inputs, depth).await?;
        let most = sql::MAX_PIVOT_COLUMNS;
        let rows = self.context.frame(plan).limit(0, Some(most + 1))?;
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

    fn call_context<'b>(
        &'b self,
        state: &'b SessionState,
        every_column_used: bool,
    ) -> PlanContext<'b> {
        PlanContext {
            state,
            functions: self.functions,
            inference: self.inference,
            every_column_used,
            cache: &self.resolved.cache,
            condition: None,
        }
    }

    /// Plans the calls in `statement` that have a table as an argument, and returns `inputs` with them added.
    async fn plan_calls_of_tables(
        &self,
        statement: &mut ast::Statement,
        inputs: &[(String, LogicalPlan)],
        state: &SessionState,
        depth: usize,
    ) -> Result<Inputs> {
        let mut inputs = inputs.to_vec();
        let extracted =
            sql::extract_calls_of_tables(statement, self.functions, inputs.len(), state)?;
        for (name, table) in extracted {
            let plan = match table {
                ExtractedTable::Common(query) => {
                    craton_query::share(self.plan_query(query, &inputs, depth).await?)
                }
                ExtractedTable::Call(parsed) => {
                    let mut call = TableCall::new(parsed.function);
                    for (name, argument) in parsed.arguments {
                        let value = match argument {
                            Argument::Constant(value) => value,
                            Argument::Table(query) => OptionValue::Table(Arc::new(
                                self.plan_query(query, &inputs, depth).await?,
                            )),
                        };
                        call.push(name, value);
                    }
                    self.call_context(state, sql::uses_every_column(statement)).plan(call).await?
                }
            };
            self.note_samples(&plan);
            inputs.push((name, plan));
        }
        Ok(inputs)
    }

    /// Plans the quoted paths in `statement` and its calls of constants, and adds them to `catalog`.
    async fn plan_constant_calls(
        &self,
        statement: &mut ast::Statement,
        outer: Option<&TableUse<'_>>,
        catalog: &mut Catalog,
        state: &SessionState,
    ) -> Result<()> {
        for (key, call) in sql::extract_constant_calls(statement, self.functions, state)? {
            let table_use = TableUse { statement, table: &key, outer };
            let condition = Condition { pipeline: self, context: self.context, table_use };
            let mut context = self.call_context(state, sql::uses_every_column(statement));
            if reads_files(&call) && may_leave_unopened(self.inference) {
                context.condition = Some(&condition);
            }
            let plan = context.plan(call).await?;
            self.note_samples(&plan);
            let wide = craton_formats::with_coverings(&plan)?;
            catalog.add_call(key, plan, wide);
        }
        Ok(())
    }

    /// Adds the table that `name` stands for to `catalog`. A missing one is left for DataFusion to report.
    async fn resolve_table(
        &self,
        name: TableReference,
        table_use: &TableUse<'_>,
        inputs: &[(String, LogicalPlan)],
        catalog: &mut Catalog,
        state: &SessionState,
        depth: usize,
    ) -> Result<()> {
        let exact = inputs.iter().find(|(input, _)| input == name.table());
        let folded = || inputs.iter().find(|(input, _)| input.to_lowercase() == name.table());
        if name.schema().is_none()
            && let Some((_, plan)) = exact.or_else(folded)
        {
            return catalog.add_view(name, plan.clone());
        }
        if let Some(resolver) = resolver::of(state.config())
            && self.resolve_outside(&name, table_use, &*resolver, catalog, depth).boxed().await?
        {
            return Ok(());
        }
        let is_first_attempt = self.inference == Inference::Sample;
        if !is_first_attempt && let Some(frame) = self.resolved.frame(&name) {
            let plan = frame.plan_at(self.inference).await?;
            self.note_samples(&plan);
            return catalog.add_view(name, plan);
        }
        match self.find(&name) {
            Some(Found { entry: Entry::Table(table), lifetime, .. }) => {
                catalog.tables.insert(name.clone(), tables::noted_schema(&table.definition));
                if lifetime == Lifetime::Session {
                    return Ok(());
                }
                let scan = table.scan(name.table(), false).await?;
                return catalog.add_view(name, tables::with_primary_key(scan, &table.definition)?);
            }
            Some(Found { name: own, entry: Entry::View(view), .. }) => {
                let definition = views::statement_of(self.contents, &own, &view)?;
                return self.resolve_view(name, definition, table_use, catalog, depth).await;
            }
            None if name.table().ends_with("columns") => self.plan_stored_views(depth).await,
            _ => {}
        }
        if information_schema::is_columns(&name) {
            let rows = information_schema::columns(&self.context.session).await?;
            return catalog
                .add_view(name, self.context.session.read_batch(rows)?.into_unoptimized_plan());
        }
        let Ok(schema) = state.schema_for_ref(name.clone()) else { return Ok(()) };
        let Some(table) = schema.table(name.table()).await? else {
            let postgis_catalog = catalogs::open(&name, &self.context.session).await?;
            return postgis_catalog.map_or(Ok(()), |plan| catalog.add_view(name, plan));
        };
        if is_first_attempt && let Some(frame) = self.resolved.remember_frame(&name, &table) {
            frame.pass_warnings_to(&self.context.query);
            self.note_samples(frame.logical_plan());
        }
        catalog.tables.insert(name, table.schema());
        Ok(())
    }

    /// Plans a view from its `definition`, and adds it to `catalog`.
    async fn resolve_view(
        &self,
        name: TableReference,
        definition: Box<ast::Statement>,
        table_use: &TableUse<'_>,
        catalog: &mut Catalog,
        depth: usize,
    ) -> Result<()> {
        if depth == MAX_VIEW_DEPTH {
            return plan_err!(
                "view {name} reads itself, or views are nested over {MAX_VIEW_DEPTH} deep"
            );
        }
        let (plan, notes) =
            self.plan_view(Statement::Statement(definition), table_use, depth + 1).await?;
        if let LogicalPlan::Ddl(DdlStatement::CreateView(create)) = plan {
            if self.find(&name).is_some_and(|view| view.lifetime == Lifetime::Stored) {
                views::check_storable(&create.input)?;
            }
            catalog.view_notes.insert(name.clone(), notes);
            catalog.add_view(name, Arc::unwrap_or_clone(create.input))?;
        }
        Ok(())
    }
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
        Statement::CopyTo(_) => not_impl_err!("this form of COPY"),
        Statement::CreateExternalTable(_) => {
            not_impl_err!(
                "CREATE EXTERNAL TABLE\nhelp: use CREATE VIEW name AS SELECT * FROM 'path'"
            )
        }
    }
}
