//! Aggregate and window functions.
//!
//! An aggregate is declared as a function of one or more lists. Its accumulator gathers each group's values in
//! flat buffers, and at the end runs that function on all the lists as one batch. A window function
//! is declared as a function of one or more whole columns.

mod boxes;
mod gathered;
mod kernel;
mod one_group;
mod store;
#[cfg(test)]
mod tests;
mod udaf;
mod udwf;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateBuilder;

use self::kernel::ColumnFunction;
pub use udaf::with_options;

use crate::Function;
use crate::declare::{ParameterType, Role};

static BY_NAME: LazyLock<BTreeMap<String, Arc<ColumnFunction>>> = LazyLock::new(|| {
    let forms = Function::all().filter(|function| function.role != Role::Scalar);
    let named =
        forms.flat_map(|form| form.names.iter().map(move |name| ColumnFunction::new(name, form)));
    named.map(|kernel| (kernel.key().to_owned(), Arc::new(kernel))).collect()
});

/// Adds the aggregate and window functions to a session.
pub fn register(builder: &mut SessionStateBuilder) {
    for kernel in BY_NAME.values().cloned() {
        if let Role::Aggregate(gathering) = kernel.form.role {
            let aggregate = udaf::Udaf::new(kernel, gathering).into();
            builder.aggregate_functions().get_or_insert_default().push(Arc::new(aggregate));
        } else {
            let window = udwf::Udwf(kernel).into();
            builder.window_functions().get_or_insert_default().push(Arc::new(window));
        }
    }
    let analyzer = builder.analyzer().get_or_insert_default();
    analyzer.add_function_rewrite(Arc::new(udaf::PassSettings));
}

/// What a name means when it is not taken for a scalar function's.
#[derive(Debug, Clone, Copy)]
pub struct Meaning {
    /// The function's first name, which no scalar function has.
    pub own_name: &'static str,
    /// Whether it is an aggregate. If not, it needs `OVER`.
    pub is_aggregate: bool,
    /// Whether its first argument is a whole row.
    pub takes_row: bool,
    form: &'static Function,
}

impl Meaning {
    /// The names of its parameters.
    pub fn parameter_names(&self) -> Vec<&'static str> {
        self.form.parameters().map(|parameter| parameter.name).collect()
    }
}

/// The aggregate or window function that has this lower-case name and takes `count` arguments.
pub fn meaning(name: &str, count: usize) -> Option<Meaning> {
    let kernel = BY_NAME.get(name).filter(|kernel| crate::udf::takes(kernel.form, count))?;
    Some(Meaning {
        own_name: kernel.form.names[0],
        is_aggregate: kernel.form.role != Role::Window,
        takes_row: kernel.takes_first(ParameterType::RowList),
        form: kernel.form,
    })
}
