//! The node that sends an input's rows to the parts of a spatial join.

use std::fmt;
use std::sync::Arc;

use craton_query::parts::{Layout, Locator, Surveyor};
use craton_types::plans::plain_properties;
use datafusion::arrow::array::{BinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalPlanDecodeContext, PhysicalProtoConverterExtension};
use futures::{TryStreamExt, stream};
use prost::Message;

use crate::Plan;

/// What becomes of the input's rows: see [`craton_query::parts`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Role {
    Home = 0,
    HomeInFixedOrder = 1,
    Visiting = 2,
    /// They go nowhere. Each partition gives one row, which holds its survey.
    Surveyed = 3,
}

#[derive(Clone, Message)]
struct RouteMessage {
    #[prost(bytes, tag = 1)]
    locator: Vec<u8>,
    #[prost(enumeration = "Role", tag = 2)]
    role: i32,
    #[prost(uint64, tag = 3)]
    parts: u64,
    #[prost(message, optional, tag = 4)]
    layout: Option<Layout>,
}

#[derive(Debug)]
pub(crate) struct RouteExec {
    input: Plan,
    pub locator: Locator,
    pub role: Role,
    /// Known once the inputs have been surveyed, which is only when the query runs.
    pub layout: Option<Layout>,
    properties: Arc<PlanProperties>,
}

impl RouteExec {
    pub fn new(input: Plan, locator: Locator, role: Role, parts: usize) -> Self {
        let properties = match role {
            Role::Surveyed => {
                let schema = Schema::new(vec![Field::new("survey", DataType::Binary, false)]);
                plain_properties(Arc::new(schema), input.output_partitioning().partition_count())
            }
            _ => plain_properties(input.schema(), parts),
        };
        Self { input, locator, role, layout: None, properties }
    }

    pub fn parts(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    pub fn survey(&self) -> Plan {
        Arc::new(Self::new(Arc::clone(&self.input), self.locator.clone(), Role::Surveyed, 0))
    }

    pub fn laid_out(&self, input: Plan, layout: Option<Layout>) -> Plan {
        Arc::new(Self { layout, ..Self::new(input, self.locator.clone(), self.role, self.parts()) })
    }

    pub fn encode(&self, converter: &dyn PhysicalProtoConverterExtension) -> Result<Vec<u8>> {
        let locator = self.locator.encode(converter)?;
        let layout = self.layout.clone();
        Ok(RouteMessage { locator, role: self.role.into(), parts: self.parts() as u64, layout }
            .encode_to_vec())
    }

    pub fn decode(
        bytes: &[u8],
        input: &Plan,
        context: &PhysicalPlanDecodeContext<'_>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Self> {
        let message =
            RouteMessage::decode(bytes).map_err(|cause| internal_datafusion_err!("{cause}"))?;
        let locator = Locator::decode(&message.locator, &input.schema(), context, converter)?;
        let route = Self::new(Arc::clone(input), locator, message.role(), message.parts as usize);
        Ok(Self { layout: message.layout, ..route })
    }
}

impl DisplayAs for RouteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let rows = match self.role {
            Role::Home | Role::HomeInFixedOrder => "to one part each",
            Role::Visiting => "to each part in reach",
            Role::Surveyed => "surveyed",
        };
        write!(f, "RouteExec: rows={rows}, parts={}", self.parts())
    }
}

impl ExecutionPlan for RouteExec {
    fn name(&self) -> &str {
        "RouteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(self.laid_out(children.swap_remove(0), self.layout.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if self.role != Role::Surveyed {
            return internal_err!("only a shuffle can route rows");
        }
        let mut batches = self.input.execute(partition, context)?;
        let mut surveyor = Surveyor::new(self.locator.clone());
        let schema = self.schema();
        let survey = async move {
            while let Some(batch) = batches.try_next().await? {
                surveyor.add(&batch)?;
            }
            let survey = BinaryArray::from_iter_values([surveyor.finish().encode_to_vec()]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(survey)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(survey))))
    }
}
