//! Table functions: what `FROM name(argument, option => value)` calls.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use crate::context::{AccessPolicy, QueryContext};
use crate::inference::Inference;
use crate::options::{NamedOption, OptionValue};

/// The name of the table function that a quoted path stands for: `FROM 'a.csv'` is `FROM read('a.csv')`.
pub const READ_FUNCTION: &str = "read";

/// A function that stands in `FROM`, and whose arguments are constants or whole tables.
///
/// A call is planned before the statement that has it, since the statement's names cannot be bound
/// until the call's columns are known. So its arguments cannot read the columns of other tables.
#[async_trait]
pub trait TableFunction: Send + Sync {
    /// The names by which SQL calls it, in lower case.
    fn names(&self) -> &[&str];

    /// How the SQL of an argument is read. By default every argument is a constant.
    fn argument_kind(&self, _parameter: Parameter<'_>) -> ArgumentKind {
        ArgumentKind::Constant
    }

    /// Whether `read(address)` and a quoted `address` are calls of this function, as for a URL scheme
    /// of its own. The call then has the function's first name.
    fn claims_address(&self, _address: &str) -> bool {
        false
    }

    /// The plan of a call's rows.
    ///
    /// Planning may read whatever it needs to find the columns, but must change nothing. It also
    /// happens for `EXPLAIN`, at each use of a view, and again after a schema mismatch.
    async fn plan(&self, call: TableCall, context: &PlanContext<'_>) -> Result<LogicalPlan>;
}

/// One parameter of a table function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parameter<'a> {
    /// The positional argument that has this index, from 0.
    Position(usize),
    /// The option that has this lower-case name.
    Option(&'a str),
}

/// How the SQL of an argument is read. It must be declared, since `'a.csv'` could be text or a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArgumentKind {
    /// A constant expression.
    Constant,
    /// A constant expression, or a bare word that stands for itself as text, as in `value => price`.
    Name,
    /// A table's name, a quoted path, a query in brackets, or a call of a table function.
    Table,
    /// A constant or a table. Quoted text is a constant.
    ConstantOrTable,
}

/// A call of a table function, with its arguments evaluated and its tables planned.
#[derive(Debug, Clone, PartialEq)]
pub struct TableCall {
    /// The name by which the function was called, in lower case.
    pub function: String,
    /// The positional arguments.
    pub arguments: Vec<OptionValue>,
    /// The named arguments in the order in which they were written, with their names in lower case.
    pub options: Vec<(String, OptionValue)>,
}

impl TableCall {
    /// A call that has no arguments yet.
    pub fn new(function: impl Into<String>) -> Self {
        Self { function: function.into(), arguments: Vec::new(), options: Vec::new() }
    }

    /// Adds an option, or a positional argument if there is no `name`.
    pub fn push(&mut self, name: Option<String>, value: OptionValue) {
        match name {
            Some(name) => self.options.push((name, value)),
            None => self.arguments.push(value),
        }
    }

    /// The options that are not NULL.
    pub fn given_options(&self) -> impl Iterator<Item = NamedOption<'_>> {
        NamedOption::given(&self.options)
    }

    /// The option of this name, unless it is absent or NULL. If it is given twice, the later one counts.
    pub fn option(&self, name: &str) -> Option<NamedOption<'_>> {
        self.given_options().filter(|option| option.name == name).last()
    }

    /// Refuses an option whose name is not among `known`.
    pub fn check_option_names(&self, known: &[&str]) -> Result<()> {
        let Some((name, _)) = self.options.iter().find(|(name, _)| !known.contains(&name.as_str()))
        else {
            return Ok(());
        };
        plan_err!(
            "{} has no option {name}\nhelp: its options are {}",
            self.function,
            known.join(", ")
        )
    }

    /// The paths of a call whose one positional argument is a path or a list of them.
    pub fn paths(&self) -> Result<Vec<String>> {
        if let [only] = &self.arguments[..]
            && let Some(paths) = only.as_exact_texts()
        {
            return Ok(paths);
        }
        plan_err!(
            "this function takes a path or a list of them, then options by name, as in read('a.csv', delimiter => ';')"
        )
    }
}

/// The table functions of a session.
#[derive(Clone, Default)]
pub struct TableFunctions(Vec<Arc<dyn TableFunction>>);

impl TableFunctions {
    /// Adds a function. It takes precedence over earlier ones that share a name or claim an address.
    pub fn register(&mut self, function: Arc<dyn TableFunction>) {
        self.0.push(function);
    }

    /// The function that has this lower-case name.
    pub fn get(&self, name: &str) -> Option<&dyn TableFunction> {
        self.0.iter().rfind(|function| function.names().contains(&name)).map(Arc::as_ref)
    }

    /// The first name of the function that [claims](TableFunction::claims_address) this address.
    pub fn claimant_of(&self, address: &str) -> Option<&str> {
        self.0.iter().rfind(|function| function.claims_address(address))?.names().first().copied()
    }
}

impl fmt::Debug for TableFunctions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().flat_map(|function| function.names())).finish()
    }
}

/// What a table function knows of the statement that calls it.
#[derive(Clone, Copy)]
pub struct PlanContext<'a> {
    /// The session's settings, functions and catalog.
    pub state: &'a SessionState,
    /// The session's table functions.
    pub functions: &'a TableFunctions,
    /// How many rows a source that declares no schema must read, at the least, to infer one.
    pub inference: Inference,
    /// Whether the statement uses columns without naming them, as `*` does. A column that a sample
    /// lacks would then be missed without an error.
    pub every_column_used: bool,
    /// What the statement found when it was planned before.
    pub cache: &'a PlanCache,
    /// For a call that reads files, what the statement asks of its rows.
    pub condition: Option<&'a dyn RowCondition>,
}

/// The conditions that a statement puts on the rows of a table whose columns are not all known yet.
#[async_trait]
pub trait RowCondition: Send + Sync {
    /// Given some of the table's columns, the indices of the rows that may pass whatever the other
    /// columns hold, in ascending order. It is `None` if that cannot be told.
    async fn rows_that_may_pass(&self, known: RecordBatch) -> Option<Vec<usize>>;
}

impl PlanContext<'_> {
    /// Which files and hosts the statement may reach.
    pub fn access(&self) -> AccessPolicy {
        QueryContext::of(self.state.config()).access()
    }

    /// Plans `call` by the function that it names.
    pub async fn plan(&self, call: TableCall) -> Result<LogicalPlan> {
        let missing = || plan_datafusion_err!("there is no table function {}", call.function);
        let function = self.functions.get(&call.function).ok_or_else(missing)?;
        function.plan(call, self).await
    }
}

type CacheKey = (TypeId, Vec<String>);

/// What one statement has looked up, such as the files of a glob. When the statement is planned again,
/// it then sees the same files and downloads none twice.
#[derive(Default)]
pub struct PlanCache(Mutex<HashMap<CacheKey, Box<dyn Any + Send>>>);

impl PlanCache {
    /// The `T` that is kept for `addresses`. The first time, `find` is awaited for it.
    pub async fn get_or_find<T: Clone + Send + 'static>(
        &self,
        addresses: &[String],
        find: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let key = (TypeId::of::<T>(), addresses.to_vec());
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kept) = entries().get(&key).and_then(|kept| kept.downcast_ref::<T>()) {
            return Ok(kept.clone());
        }
        let found = find.await?;
        entries().insert(key, Box::new(found.clone()));
        Ok(found)
    }
}
