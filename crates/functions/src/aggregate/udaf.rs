//! A declared aggregate as a DataFusion one.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, Expr, GroupsAccumulator, Signature,
    WindowFunctionDefinition,
};

use super::boxes::Boxes;
use super::gathered::Gathered;
use super::kernel::{BoundCall, ColumnFunction};
use super::one_group::OneGroup;
use crate::declare::{Gathering, ParameterType};

#[derive(Debug, Clone)]
pub(super) struct Udaf {
    kernel: Arc<ColumnFunction>,
    gathering: Gathering,
    options: Arc<ConfigOptions>,
}

impl Udaf {
    pub fn new(kernel: Arc<ColumnFunction>, gathering: Gathering) -> Self {
        Self { kernel, gathering, options: Arc::default() }
    }

    fn bind(&self, call: &AccumulatorArgs) -> Result<BoundCall> {
        self.kernel.bind(call.exprs, call.return_type().clone(), Arc::clone(&self.options))
    }

    fn gathered(&self, call: &AccumulatorArgs, gathering: Gathering) -> Result<Gathered> {
        Gathered::new(
            self.bind(call)?,
            call,
            gathering,
            self.kernel.takes_first(ParameterType::GeometryList),
        )
    }
}

impl AggregateUDFImpl for Udaf {
    fn name(&self) -> &str {
        self.kernel.key()
    }

    fn signature(&self) -> &Signature {
        self.kernel.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.kernel.result_type(types.iter().cloned())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let data_type = match self.gathering {
            Gathering::Bounds => Boxes::STATE_TYPE,
            _ => Gathered::STATE_TYPE,
        };
        Ok(vec![Arc::new(Field::new(format_state_name(call.name, "state"), data_type, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.gathering {
            Gathering::Bounds => Box::new(OneGroup(Boxes::new(self.bind(&call)?, &call))),
            gathering => Box::new(OneGroup(self.gathered(&call, gathering)?)),
        })
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(self.gathered(&call, Gathering::InOrder)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match self.gathering {
            Gathering::Bounds => Box::new(Boxes::new(self.bind(&call)?, &call)),
            gathering => Box::new(self.gathered(&call, gathering)?),
        })
    }

    /// Sorting each group at the end is cheaper than sorting the input.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        match self.gathering {
            Gathering::InOrder => AggregateOrderSensitivity::Beneficial,
            _ => AggregateOrderSensitivity::Insensitive,
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        _: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        Ok(Some(self))
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.kernel.documentation()
    }
}

impl PartialEq for Udaf {
    fn eq(&self, other: &Self) -> bool {
        self.kernel == other.kernel
    }
}

impl Eq for Udaf {}

impl Hash for Udaf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kernel.hash(state);
    }
}

/// `function` with a session's options, if it is one of Craton's.
pub fn with_options(function: &AggregateUDF, options: &ConfigOptions) -> Option<Arc<AggregateUDF>> {
    let udaf = function.inner().downcast_ref::<Udaf>()?;
    Some(Arc::new(Udaf { options: Arc::new(options.clone()), ..udaf.clone() }.into()))
}

/// Gives each call the session's options, which DataFusion does not pass to accumulators.
#[derive(Debug)]
pub(super) struct PassSettings;

impl FunctionRewrite for PassSettings {
    fn name(&self) -> &str {
        "pass_settings_to_aggregates"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        _: &DFSchema,
        options: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        let function = match &mut expr {
            Expr::AggregateFunction(call) => Some(&mut call.func),
            Expr::WindowFunction(call) => match &mut call.fun {
                WindowFunctionDefinition::AggregateUDF(function) => Some(function),
                WindowFunctionDefinition::WindowUDF(_) => None,
            },
            _ => None,
        };
        if let Some(function) = function
            && let Some(bound) = with_options(function, options)
        {
            *function = bound;
            return Ok(Transformed::yes(expr));
        }
        Ok(Transformed::no(expr))
    }
}
