//! The node that sends an input's rows to the partitions of a spatial join.

use std::fmt;
use std::sync::Arc;

use craton_query::partitioned::{EnvelopeReader, PartitionMap, PartitionSampler};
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

/// What becomes of the input's rows. [`craton_query::partitioned`] explains the scheme.
#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum RouteMode {
    Partitioned = 0,
    PartitionedInFixedOrder = 1,
    Replicated = 2,
    /// The rows are not sent anywhere. Each partition gives one row, which holds its sample.
    Sampled = 3,
}

#[derive(Clone, Message)]
struct RouteMessage {
    #[prost(bytes, tag = 1)]
    reader: Vec<u8>,
    #[prost(enumeration = "RouteMode", tag = 2)]
    mode: i32,
    #[prost(uint64, tag = 3)]
    partitions: u64,
    #[prost(message, optional, tag = 4)]
    partition_map: Option<PartitionMap>,
}

#[derive(Debug)]
pub(crate) struct RouteExec {
    input: Plan,
    pub reader: EnvelopeReader,
    pub mode: RouteMode,
    /// It is known once the inputs have been sampled, which is only when the query runs.
    pub partition_map: Option<PartitionMap>,
    properties: Arc<PlanProperties>,
}

impl RouteExec {
    pub fn new(input: Plan, reader: EnvelopeReader, mode: RouteMode, partitions: usize) -> Self {
        let properties = match mode {
            RouteMode::Sampled => {
                let schema = Schema::new(vec![Field::new("sample", DataType::Binary, false)]);
                plain_properties(Arc::new(schema), input.output_partitioning().partition_count())
            }
            _ => plain_properties(input.schema(), partitions),
        };
        Self { input, reader, mode, partition_map: None, properties }
    }

    pub fn partitions(&self) -> usize {
        self.properties.partitioning.partition_count()
    }

    pub fn sample(&self) -> Plan {
        Arc::new(Self::new(Arc::clone(&self.input), self.reader.clone(), RouteMode::Sampled, 0))
    }

    pub fn with_partition_map(&self, input: Plan, partition_map: Option<PartitionMap>) -> Plan {
        Arc::new(Self {
            partition_map,
            ..Self::new(input, self.reader.clone(), self.mode, self.partitions())
        })
    }

    pub fn encode(&self, converter: &dyn PhysicalProtoConverterExtension) -> Result<Vec<u8>> {
        let reader = self.reader.encode(converter)?;
        let partition_map = self.partition_map.clone();
        Ok(RouteMessage {
            reader,
            mode: self.mode.into(),
            partitions: self.partitions() as u64,
            partition_map,
        }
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
        let reader = EnvelopeReader::decode(&message.reader, &input.schema(), context, converter)?;
        let route =
            Self::new(Arc::clone(input), reader, message.mode(), message.partitions as usize);
        Ok(Self { partition_map: message.partition_map, ..route })
    }
}

impl DisplayAs for RouteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let rows = match self.mode {
            RouteMode::Partitioned | RouteMode::PartitionedInFixedOrder => "partitioned",
            RouteMode::Replicated => "replicated",
            RouteMode::Sampled => "sampled",
        };
        write!(f, "RouteExec: rows={rows}, partitions={}", self.partitions())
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
        Ok(self.with_partition_map(children.swap_remove(0), self.partition_map.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if self.mode != RouteMode::Sampled {
            return internal_err!("only a shuffle can route rows");
        }
        let mut batches = self.input.execute(partition, context)?;
        let mut sampler = PartitionSampler::new(self.reader.clone());
        let schema = self.schema();
        let sample = async move {
            while let Some(batch) = batches.try_next().await? {
                sampler.add(&batch)?;
            }
            let sample = BinaryArray::from_iter_values([sampler.finish().encode_to_vec()]);
            Ok(RecordBatch::try_new(schema, vec![Arc::new(sample)])?)
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), stream::once(sample))))
    }
}
