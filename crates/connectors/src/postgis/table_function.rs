//! The table function `postgis`, which `read` calls for a `postgresql://` address.

use std::sync::Arc;

use async_trait::async_trait;
use craton_types::{Collection, OptionValue, PlanContext, QueryContext, TableCall, TableFunction};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::address::Address;
use super::connection::{BEGIN_READING, Connection, about};
use super::provider::PostgisProvider;
use super::relation::{FreeNumeric, Relation, Source, find_table, list_tables};

/// Reads a table or the result of a query from PostgreSQL.
#[derive(Debug)]
pub struct PostgisFunction;

#[async_trait]
impl TableFunction for PostgisFunction {
    fn names(&self) -> &[&str] {
        &["postgis"]
    }

    fn claims_address(&self, address: &str) -> bool {
        Address::is_one(address)
    }

    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan> {
        let Ok([address]) = <[String; 1]>::try_from(call.paths().unwrap_or_default()) else {
            return plan_err!(
                "this function takes one address, as in read('postgresql://host/gis', table => 'roads')"
            );
        };
        Ok(Self::open(&address, call.options, context.state).await?.plan)
    }
}

impl PostgisFunction {
    /// Opens the table or query that `options` name, in the database at `address`.
    pub async fn open(
        address: &str,
        options: Vec<(String, OptionValue)>,
        state: &SessionState,
    ) -> Result<Collection> {
        // This comes first, since completing the address reads the environment and files.
        QueryContext::of(state.config()).access().check_network()?;
        let call = TableCall { options, ..TableCall::new("postgis") };
        call.check_option_names(&["table", "query", "numeric"])?;
        let address = Address::parse(address)?;
        let relation =
            describe(&address, &call).await.map_err(|cause| about(&address.name(), &cause))?;
        let label = match &relation.source {
            Source::Table(name) => name.table.replace(|it: char| !it.is_alphanumeric(), "_"),
            Source::Query(_) => "query".to_owned(),
        };
        let provider = PostgisProvider::new(address, relation);
        let name = provider.name();
        let source = provider_as_source(Arc::new(provider));
        let plan = LogicalPlanBuilder::scan(TableReference::bare(name.as_str()), source, None)?;
        Ok(Collection { plan: plan.build()?, name, label, kinds: Vec::new(), extent: None })
    }
}

async fn describe(address: &Address, call: &TableCall) -> Result<Relation> {
    let numeric = match call.option("numeric") {
        None => FreeNumeric::Decimal,
        Some(option) => match option.word().as_str() {
            "decimal" => FreeNumeric::Decimal,
            "double" => FreeNumeric::Double,
            "text" => FreeNumeric::Text,
            _ => return Err(option.invalid("'decimal', 'double' or 'text'")),
        },
    };
    let [table, query] =
        ["table", "query"].map(|name| call.option(name).map(|it| it.text()).transpose());
    let connection = Connection::open(address).await?;
    connection.run(BEGIN_READING).await?;
    let source = match (table?, query?) {
        (Some(_), Some(_)) => return plan_err!("give the option table or query, and not both"),
        (None, Some(query)) => Source::Query(query),
        (Some(table), None) => match find_table(&connection, &table).await? {
            Some(name) => Source::Table(name),
            None => {
                return plan_err!(
                    "there is no table {table}\nhelp: {}",
                    list_tables(&connection).await?
                );
            }
        },
        (None, None) => {
            return plan_err!(
                "name what to read, as in read(address, table => 'roads') or query => 'SELECT ...'\nhelp: {}",
                list_tables(&connection).await?
            );
        }
    };
    Relation::describe(&connection, source, numeric).await
}
