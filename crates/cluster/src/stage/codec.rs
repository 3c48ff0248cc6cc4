//! Serializing stages for Ballista, and their bodies for the workers.

use std::any::Any;
use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use craton_formats::{ScanCodec, TableDescriptor};
use craton_query::{Guarded, PlanCodec};
use craton_types::plans::plain_properties;
use craton_types::{QueryContext, node_codec};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, not_impl_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{self, PhysicalExprNode, PhysicalPlanNode};
use prost::Message;

use super::{InputExec, Stage, StageExec};
use crate::Plan;
use crate::fragment::FragmentExec;
use crate::route::RouteExec;

fn damaged(cause: impl std::fmt::Display) -> DataFusionError {
    internal_datafusion_err!("a plan is damaged: {cause}")
}

// The first byte of a node says which kind it is.
const STAGE: u8 = 0;
const SHUFFLE: u8 = 1;
const SCAN: u8 = 2;
const INPUT: u8 = 3;
const ROUTE: u8 = 4;
/// The operator of a source or a sink, which has registered a codec of its own.
const REGISTERED: u8 = 5;
const QUERY: u8 = 6;
const FRAGMENT: u8 = 7;

/// The codec for the plan that Ballista sees, which consists of stages and shuffles.
#[derive(Debug, Default)]
pub(crate) struct StageCodec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for StageCodec {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(exec) = node.downcast_ref::<StageExec>() else {
            out.push(SHUFFLE);
            return self.0.try_encode(node, out, converter);
        };
        out.push(STAGE);
        exec.stage.encode(out).map_err(damaged)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match bytes {
            [STAGE, bytes @ ..] => {
                StageExec::plan(Arc::new(Stage::decode(bytes).map_err(damaged)?), inputs.to_vec())
            }
            [SHUFFLE, bytes @ ..] => self.0.try_decode(bytes, inputs, context, converter),
            _ => Err(damaged("a node is of no known kind")),
        }
    }
}

#[derive(Clone, Message)]
struct InputMessage {
    #[prost(uint64, tag = 1)]
    index: u64,
    #[prost(uint64, tag = 2)]
    partitions: u64,
    #[prost(message, required, tag = 3)]
    schema: protobuf::Schema,
}

/// The codec for the body of one stage.
#[derive(Debug)]
pub(crate) struct BodyCodec {
    scans: ScanCodec,
    /// A context that has the same functions as a worker's.
    context: TaskContext,
}

impl BodyCodec {
    pub fn new(scans: ScanCodec, state: &SessionState) -> Self {
        Self { scans, context: state.into() }
    }

    pub fn encode(&self, body: &Plan) -> Result<Vec<u8>> {
        Ok(Converter.execution_plan_to_proto(body, self)?.encode_to_vec())
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Plan> {
        let node = PhysicalPlanNode::decode(bytes).map_err(damaged)?;
        let body = Converter
            .proto_to_execution_plan(&node, &PhysicalPlanDecodeContext::new(&self.context, self))?;
        // Below the top, the shuffle has already done each repartition. The node only records how
        // the rows are partitioned.
        let as_input = |node: Plan| {
            let input = node
                .downcast_ref::<RepartitionExec>()
                .and_then(|it| it.input().downcast_ref::<InputExec>());
            let input =
                input.map(|input| InputExec::plan(input.index, Arc::clone(node.properties())));
            Ok(input.map_or(Transformed::no(node), Transformed::yes))
        };
        body.map_children(|child| child.transform_down(as_input)).data()
    }

    pub fn descriptors(&self) -> Vec<TableDescriptor> {
        self.scans.descriptors()
    }
}

impl PhysicalExtensionCodec for BodyCodec {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let (kind, bytes) = if ScanCodec::takes(&node) {
            (SCAN, self.scans.encode(&node, self, converter)?)
        } else if let Some(input) = node.downcast_ref::<InputExec>() {
            let index = input.index as u64;
            let partitions = node.output_partitioning().partition_count() as u64;
            (
                INPUT,
                InputMessage { index, partitions, schema: (&*node.schema()).try_into()? }
                    .encode_to_vec(),
            )
        } else if let Some(route) = node.downcast_ref::<RouteExec>() {
            (ROUTE, route.encode(converter)?)
        } else if let Some(exec) = node.downcast_ref::<FragmentExec>() {
            (FRAGMENT, exec.fragments.encode_to_vec())
        } else if let Some(bytes) = node_codec::encode(&node) {
            (REGISTERED, bytes?)
        } else {
            out.push(QUERY);
            return PlanCodec.try_encode(node, out, converter);
        };
        out.push(kind);
        out.extend(bytes);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let own = &PhysicalPlanDecodeContext::new(context, self);
        match (bytes, inputs) {
            ([SCAN, bytes @ ..], []) => self.scans.decode(bytes, own, converter),
            ([INPUT, bytes @ ..], []) => {
                let InputMessage { index, partitions, schema } =
                    InputMessage::decode(bytes).map_err(damaged)?;
                Ok(InputExec::plan(
                    index as usize,
                    plain_properties(Arc::new((&schema).try_into()?), partitions as usize),
                ))
            }
            ([ROUTE, bytes @ ..], [input]) => {
                Ok(Arc::new(RouteExec::decode(bytes, input, own, converter)?))
            }
            ([FRAGMENT, bytes @ ..], [input]) => FragmentExec::decode(bytes, input),
            ([REGISTERED, bytes @ ..], _) => node_codec::decode(bytes, inputs),
            ([QUERY, bytes @ ..], _) => PlanCodec.try_decode(bytes, inputs, context, converter),
            _ => Err(damaged("a node is of no known kind")),
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        PlanCodec.try_encode_udf(function, out)?;
        // These open the paths that they are given, and a worker has no access policy.
        let access = QueryContext::of(self.context.session_config()).access();
        if access.is_confined() && craton_functions::reads_files(function) {
            return not_impl_err!("{} on a worker", function.name());
        }
        let kind = |function: &ScalarUDF| (function.inner().as_ref() as &dyn Any).type_id();
        match self.context.scalar_functions().get(function.name()) {
            // A user's own function may have the name of one of Craton's.
            Some(known) if out.is_empty() && kind(known) != kind(function) => {
                not_impl_err!("{} on a worker", function.name())
            }
            _ => Ok(()),
        }
    }

    fn try_encode_expr(
        &self,
        expr: &PhysicalExprRef,
        out: &mut Vec<u8>,
        _: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<()> {
        let Some(guarded) = expr.downcast_ref::<Guarded>() else {
            return not_impl_err!("{expr} on a worker");
        };
        out.push(guarded.is_condition().into());
        Ok(())
    }

    fn try_decode_expr(
        &self,
        bytes: &[u8],
        inputs: &[PhysicalExprRef],
        _: &PhysicalExprDecodeCtx<'_>,
    ) -> Result<PhysicalExprRef> {
        match (bytes, inputs) {
            ([is_condition], [terms]) => Ok(Guarded::around(Arc::clone(terms), *is_condition != 0)),
            _ => Err(damaged("an expression is of no known kind")),
        }
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        PlanCodec.try_decode_udf(name, bytes)
    }
}

/// Writes the expressions that live in the client's memory as what they stand for.
struct Converter;

impl PhysicalProtoConverterExtension for Converter {
    fn proto_to_execution_plan(
        &self,
        node: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        self.default_proto_to_execution_plan(node, context)
    }

    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), codec, self)
    }

    fn proto_to_physical_expr(
        &self,
        node: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<PhysicalExprRef> {
        self.default_proto_to_physical_expr(node, schema, context)
    }

    fn physical_expr_to_proto(
        &self,
        expr: &PhysicalExprRef,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        let settle = |expr: PhysicalExprRef| {
            if !expr.is::<ScalarSubqueryExpr>() {
                return Ok(Transformed::no(expr));
            }
            // A subquery has run by the time that its query does. Before that, the plan is only
            // being validated, and NULL will do.
            let value = match expr.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty()))) {
                Ok(ColumnarValue::Scalar(value)) => value,
                _ => ScalarValue::try_new_null(&expr.data_type(&Schema::empty())?)?,
            };
            Ok(Transformed::yes(lit(value)))
        };
        serialize_physical_expr_with_converter(
            &Arc::clone(expr).transform_down(settle)?.data,
            codec,
            self,
        )
    }
}
