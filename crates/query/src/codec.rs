//! Serializing the nodes and functions that Craton adds to a physical plan.

use std::sync::Arc;

use craton_functions::PredicateUdf;
use craton_functions::condition::{RadiusRule, Relation};
use craton_geometry::Predicate;
use craton_geometry::geodesy::{Ellipsoid, Surface};
use craton_index::Metric;
use craton_types::Transformation;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinSide, Result, internal_datafusion_err, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::{self, PhysicalExprNode};
use prost::Message;

use crate::gpu::GpuPredicateExec;
use crate::join::partitioned::EnvelopeReader;
use crate::join::{JoinSpec, SideKeys, SpatialJoinExec};
use crate::nearest::ties::RowHash;

/// Lets `datafusion-proto` carry a plan to another process that runs the same version of Craton.
#[derive(Debug)]
pub struct PlanCodec;

#[derive(Clone, Message)]
struct JoinMessage {
    #[prost(message, required, tag = 1)]
    relation: RelationMessage,
    #[prost(string, tag = 2)]
    join_type: String,
    #[prost(message, required, tag = 3)]
    left: KeysMessage,
    #[prost(message, required, tag = 4)]
    right: KeysMessage,
    #[prost(message, required, tag = 5)]
    output: ColumnsMessage,
    #[prost(message, optional, tag = 6)]
    filter: Option<PhysicalExprNode>,
    #[prost(message, optional, tag = 7)]
    filter_columns: Option<ColumnsMessage>,
    #[prost(bool, tag = 8)]
    is_partitioned: bool,
}

#[derive(Clone, Message)]
struct EnvelopeReaderMessage {
    #[prost(message, required, tag = 1)]
    relation: RelationMessage,
    #[prost(message, required, tag = 2)]
    keys: KeysMessage,
}

#[derive(Clone, Message)]
struct RelationMessage {
    /// The kind of relation, and then its predicate, its radius rule or its `k`.
    #[prost(uint64, repeated, tag = 1)]
    numbers: Vec<u64>,
    /// The ellipsoid's parameters, or none in the plane.
    #[prost(double, repeated, tag = 2)]
    ellipsoid: Vec<f64>,
    #[prost(bool, tag = 3)]
    has_straight_edges: bool,
    /// The source and target CRSs of the projection, if there is one.
    #[prost(string, repeated, tag = 4)]
    systems: Vec<String>,
}

#[derive(Clone, Message)]
struct KeysMessage {
    #[prost(message, repeated, tag = 1)]
    geometry: Vec<PhysicalExprNode>,
    #[prost(message, repeated, tag = 2)]
    equal: Vec<PhysicalExprNode>,
    #[prost(message, optional, tag = 3)]
    radius: Option<PhysicalExprNode>,
    #[prost(message, optional, tag = 4)]
    tie_break: Option<PhysicalExprNode>,
}

/// Columns drawn from a join's two inputs.
#[derive(Clone, Message)]
struct ColumnsMessage {
    #[prost(uint64, repeated, tag = 1)]
    indices: Vec<u64>,
    #[prost(uint64, repeated, tag = 2)]
    sides: Vec<u64>,
    #[prost(message, required, tag = 3)]
    schema: protobuf::Schema,
}

const SIDES: [JoinSide; 3] = [JoinSide::Left, JoinSide::Right, JoinSide::None];

fn index_in<T: PartialEq>(all: &[T], value: &T) -> u64 {
    all.iter().take_while(|other| *other != value).count() as u64
}

fn item_at<T: Copy>(all: &[T], index: u64) -> Result<T> {
    all.get(index as usize).copied().ok_or_else(|| internal_datafusion_err!("the plan is damaged"))
}

impl RelationMessage {
    fn new(relation: &Relation) -> Self {
        let numbers = match relation {
            Relation::Topological(predicate) => vec![0, index_in(&Predicate::ALL, predicate)],
            Relation::Within(_, rule) => vec![1, index_in(&RadiusRule::ALL, rule)],
            Relation::Nearest(_, k) => vec![2, *k as u64],
            Relation::Spherical(predicate) => vec![3, index_in(&Predicate::ALL, predicate)],
        };
        let surface = relation.metric().and_then(Metric::surface);
        Self {
            numbers,
            ellipsoid: surface.iter().flat_map(|surface| surface.ellipsoid.parameters()).collect(),
            has_straight_edges: surface.is_some_and(|surface| surface.has_straight_edges),
            systems: surface
                .and_then(Surface::systems)
                .into_iter()
                .flatten()
                .map(Into::into)
                .collect(),
        }
    }

    fn read(&self) -> Result<Relation> {
        let projection = match &self.systems[..] {
            [from, to] => Some(Arc::new(Transformation::between([from, to])?) as _),
            _ => None,
        };
        let metric = match self.ellipsoid[..] {
            [radius, flattening] => Metric::Geodetic(Surface {
                ellipsoid: Ellipsoid::from_parameters([radius, flattening]),
                has_straight_edges: self.has_straight_edges,
                projection,
            }),
            _ => Metric::Planar,
        };
        Ok(match self.numbers[..] {
            [0, predicate] => Relation::Topological(item_at(&Predicate::ALL, predicate)?),
            [1, rule] => Relation::Within(metric, item_at(&RadiusRule::ALL, rule)?),
            [2, k] => Relation::Nearest(metric, k as usize),
            [3, predicate] => Relation::Spherical(item_at(&Predicate::ALL, predicate)?),
            _ => return internal_err!("the plan is damaged"),
        })
    }
}

impl KeysMessage {
    fn new(keys: &SideKeys, converter: &dyn PhysicalProtoConverterExtension) -> Result<Self> {
        let expr = |expr: &PhysicalExprRef| converter.physical_expr_to_proto(expr, &PlanCodec);
        let exprs = |exprs: &[PhysicalExprRef]| exprs.iter().map(expr).collect::<Result<Vec<_>>>();
        let radius = keys.radius.as_ref().map(expr).transpose()?;
        let tie_break = keys.tie_break.as_ref().map(expr).transpose()?;
        Ok(Self { geometry: exprs(&keys.geometry)?, equal: exprs(&keys.equal)?, radius, tie_break })
    }

    fn read(
        &self,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<SideKeys> {
        let expr =
            |node: &PhysicalExprNode| converter.proto_to_physical_expr(node, schema, context);
        let exprs = |nodes: &[_]| nodes.iter().map(expr).collect::<Result<Vec<_>>>();
        let radius = self.radius.as_ref().map(expr).transpose()?;
        let tie_break = self.tie_break.as_ref().map(expr).transpose()?;
        Ok(SideKeys {
            geometry: exprs(&self.geometry)?,
            equal: exprs(&self.equal)?,
            radius,
            tie_break,
        })
    }
}

impl EnvelopeReader {
    /// Serializes the reader for another process.
    pub fn encode(&self, converter: &dyn PhysicalProtoConverterExtension) -> Result<Vec<u8>> {
        let keys = KeysMessage::new(&self.keys, converter)?;
        Ok(EnvelopeReaderMessage { relation: RelationMessage::new(&self.relation), keys }
            .encode_to_vec())
    }

    /// The inverse of [`Self::encode`], for an input of this schema.
    pub fn decode(
        bytes: &[u8],
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Self> {
        let message = EnvelopeReaderMessage::decode(bytes)
            .map_err(|cause| DataFusionError::External(cause.into()))?;
        Ok(Self {
            keys: message.keys.read(schema, context, converter)?,
            relation: message.relation.read()?,
        })
    }
}

impl ColumnsMessage {
    fn new(columns: &[ColumnIndex], schema: &Schema) -> Result<Self> {
        let (indices, sides) = columns
            .iter()
            .map(|column| (column.index as u64, index_in(&SIDES, &column.side)))
            .unzip();
        Ok(Self { indices, sides, schema: schema.try_into()? })
    }

    fn read(&self) -> Result<(Vec<ColumnIndex>, Arc<Schema>)> {
        let column = |(index, side): (&u64, &u64)| {
            Ok(ColumnIndex { index: *index as usize, side: item_at(&SIDES, *side)? })
        };
        let columns = self.indices.iter().zip(&self.sides).map(column).collect::<Result<_>>()?;
        Ok((columns, Arc::new((&self.schema).try_into()?)))
    }
}

impl PhysicalExtensionCodec for PlanCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if let Some(call) = node.downcast_ref().map(GpuPredicateExec::call) {
            out.extend(converter.physical_expr_to_proto(call, self)?.encode_to_vec());
            return Ok(());
        }
        let Some(spec) = node.downcast_ref().map(SpatialJoinExec::spec) else {
            return internal_err!("{} cannot be serialized", node.name());
        };
        let expr = |expr: &PhysicalExprRef| converter.physical_expr_to_proto(expr, self);
        let filter = spec.filter.as_ref();
        let message = JoinMessage {
            relation: RelationMessage::new(&spec.relation),
            join_type: spec.join_type.to_string(),
            left: KeysMessage::new(&spec.left, converter)?,
            right: KeysMessage::new(&spec.right, converter)?,
            output: ColumnsMessage::new(&spec.output, &spec.schema)?,
            filter: filter.map(|filter| expr(filter.expression())).transpose()?,
            filter_columns: filter
                .map(|it| ColumnsMessage::new(it.column_indices(), it.schema()))
                .transpose()?,
            is_partitioned: spec.is_partitioned,
        };
        out.extend(message.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let damaged = |cause: prost::DecodeError| DataFusionError::External(cause.into());
        let context = PhysicalPlanDecodeContext::new(context, self);
        let expr = |node: &PhysicalExprNode, schema: &Schema| {
            converter.proto_to_physical_expr(node, schema, &context)
        };
        if let [input] = inputs {
            let call = expr(&PhysicalExprNode::decode(bytes).map_err(damaged)?, &input.schema())?;
            let node = GpuPredicateExec::new(input, &call);
            return Ok(Arc::new(
                node.ok_or_else(|| internal_datafusion_err!("the plan is damaged"))?,
            ));
        }
        let message = JoinMessage::decode(bytes).map_err(damaged)?;
        let [left, right] = inputs else { return internal_err!("a join has two inputs") };
        let filter =
            message.filter.zip(message.filter_columns).map(|(node, columns)| -> Result<_> {
                let (columns, schema) = columns.read()?;
                Ok(JoinFilter::new(expr(&node, &schema)?, columns, schema))
            });
        let (output, schema) = message.output.read()?;
        let spec = JoinSpec {
            relation: message.relation.read()?,
            left: message.left.read(&left.schema(), &context, converter)?,
            right: message.right.read(&right.schema(), &context, converter)?,
            filter: filter.transpose()?,
            join_type: message.join_type.parse()?,
            output,
            schema,
            is_partitioned: message.is_partitioned,
        };
        Ok(Arc::new(SpatialJoinExec::new(Arc::clone(left), Arc::clone(right), spec)))
    }

    /// If any bytes are written, the receiver asks this codec for the function, and not its
    /// registry.
    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        let is_ours = function.inner().is::<PredicateUdf>() || function.inner().is::<RowHash>();
        out.extend(is_ours.then_some(1));
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        if name == RowHash::NAME {
            return Ok(Arc::new(RowHash::udf()));
        }
        let predicate = PredicateUdf::named(name)
            .ok_or_else(|| internal_datafusion_err!("no function {name}"))?;
        Ok(Arc::new(predicate.into()))
    }
}
