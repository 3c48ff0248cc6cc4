//! A table in a database, as the target of `COPY`.

use std::sync::Arc;

use async_trait::async_trait;
use craton_formats::execute_in_order;
use craton_types::sink::{PlannedWrite, Sink, SinkFactory};
use craton_types::{NamedOption, OptionValue, QueryContext};
use datafusion::common::{Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;

use super::address::Address;
use super::connection::about;
use super::load::{Load, Mode};
use super::quoting::{TableName, check_name};

/// Opens the sinks at `postgresql://` addresses.
#[derive(Debug)]
pub struct PostgisSinkFactory;

#[async_trait]
impl SinkFactory for PostgisSinkFactory {
    fn claims_address(&self, address: &str) -> bool {
        Address::is_one(address)
    }

    async fn open(
        &self,
        address: &str,
        options: &[(String, OptionValue)],
        state: &SessionState,
    ) -> Result<Arc<dyn Sink>> {
        QueryContext::of(state.config()).access().check_network()?;
        let mut load = Load {
            address: Address::parse(address)?,
            table: String::new(),
            mode: Mode::Create,
            makes_spatial_index: true,
            primary_key: Vec::new(),
        };
        for option in NamedOption::given(options) {
            match (option.name, option.word().as_str()) {
                ("table", _) => load.table = option.text()?,
                ("mode", "create") => load.mode = Mode::Create,
                ("mode", "append") => load.mode = Mode::Append,
                ("mode", "replace") => load.mode = Mode::Replace,
                ("mode", _) => return Err(option.invalid("'create', 'append' or 'replace'")),
                ("spatial_index", _) => load.makes_spatial_index = option.flag()?,
                ("primary_key", _) => load.primary_key = option.texts()?,
                (other, _) => {
                    return plan_err!(
                        "a PostgreSQL table has no option {other}\n\
                         help: its options are table, mode, spatial_index, primary_key"
                    );
                }
            }
        }
        if load.table.is_empty() {
            return plan_err!(
                "name the table to write, as in COPY roads TO 'postgresql://host/gis' (table 'roads')"
            );
        }
        let name = format!("{} {}", load.address.name(), TableName::parse(&load.table)?);
        Ok(Arc::new(PostgisSink { name, load }))
    }
}

struct PostgisSink {
    name: String,
    load: Load,
}

#[async_trait]
impl Sink for PostgisSink {
    fn name(&self) -> &str {
        &self.name
    }

    async fn check(&self, query: &LogicalPlan) -> Result<()> {
        let names: Vec<&String> =
            query.schema().fields().iter().map(|field| field.name()).collect();
        for (index, name) in names.iter().enumerate() {
            check_name(name)?;
            if names[..index].contains(name) {
                return plan_err!(
                    "the query has two columns named {name}\nhelp: rename one with AS"
                );
            }
        }
        Ok(())
    }

    async fn plan(self: Arc<Self>, query: DataFrame) -> Result<PlannedWrite> {
        let context = Arc::new(query.task_ctx());
        let warnings = QueryContext::of(context.session_config()).warnings();
        let plan = query.create_physical_plan().await?;
        let input = Some(Arc::clone(&plan));
        let run = async move {
            let mut transaction =
                self.load.begin(plan.schema()).await.map_err(|cause| about(&self.name, &cause))?;
            let mut batches = execute_in_order(plan, context)?;
            // The query's own errors are passed on as they are, since some make it run again.
            while let Some(batch) = futures::TryStreamExt::try_next(&mut batches).await? {
                transaction.write(&batch).await.map_err(|cause| about(&self.name, &cause))?;
            }
            // The query may have been reading the table that is about to be replaced.
            drop(batches);
            for column in transaction.rounded_columns() {
                warnings.push(format!(
                    "{}: column {column} lost its nanoseconds, which PostgreSQL cannot hold",
                    self.name
                ));
            }
            transaction.commit().await.map_err(|cause| about(&self.name, &cause))
        };
        Ok(PlannedWrite { input, run: Box::pin(run) })
    }
}
