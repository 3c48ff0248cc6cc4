//! Serializing scans, so that a cluster's workers can run them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::projection::SplitProjection;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::DataFusionError;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExprRef};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalExprNode;
use prost::Message;

use super::source::ScanSource;
use super::{Provider, ScanContext, WorkItem};
use crate::scan::TableDescriptor;

#[derive(Clone, Message)]
struct ScanMessage {
    #[prost(uint64, tag = 1)]
    table: u64,
    #[prost(message, repeated, tag = 2)]
    groups: Vec<GroupMessage>,
    #[prost(message, repeated, tag = 3)]
    columns: Vec<PhysicalExprNode>,
    #[prost(string, repeated, tag = 4)]
    names: Vec<String>,
    #[prost(message, repeated, tag = 5)]
    filters: Vec<PhysicalExprNode>,
    #[prost(uint64, optional, tag = 6)]
    limit: Option<u64>,
    /// The used members of structs, as JSON.
    #[prost(string, tag = 15)]
    members: String,
}

#[derive(Clone, Message)]
struct GroupMessage {
    /// Each item's file, start and end.
    #[prost(uint64, repeated, tag = 1)]
    items: Vec<u64>,
}

/// Serializes the scans of one plan.
///
/// Opening a table is asynchronous and decoding a plan is not. So a scan names its table by number,
/// and the tables' [`TableDescriptor`]s travel beside the plan.
#[derive(Debug, Default)]
pub struct ScanCodec(Mutex<Vec<(Provider, TableDescriptor)>>);

fn damaged() -> DataFusionError {
    internal_datafusion_err!("a scan is damaged")
}

impl ScanCodec {
    /// Opens the described tables, and gives a codec that can decode their scans.
    pub async fn open(descriptors: Vec<TableDescriptor>) -> Result<Self> {
        let mut tables = Vec::new();
        for descriptor in descriptors {
            tables.push((Provider::beneath(&descriptor.open().await?)?, descriptor));
        }
        Ok(Self(Mutex::new(tables)))
    }

    /// The descriptors of the tables whose scans have been encoded.
    pub fn descriptors(&self) -> Vec<TableDescriptor> {
        self.tables().iter().map(|(_, descriptor)| descriptor.clone()).collect()
    }

    fn tables(&self) -> MutexGuard<'_, Vec<(Provider, TableDescriptor)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether `node` is a scan that can be encoded.
    pub fn takes(node: &Arc<dyn ExecutionPlan>) -> bool {
        Self::table_of(node).is_some()
    }

    /// The same, if also each of its partitions may be run more than once in one process.
    pub fn takes_stateless(node: &Arc<dyn ExecutionPlan>) -> bool {
        Self::table_of(node).is_some_and(|provider| provider.table.for_one_scan().is_none())
    }

    fn table_of(node: &Arc<dyn ExecutionPlan>) -> Option<&Provider> {
        let scan = node.downcast_ref::<DataSourceExec>()?;
        let (_, source) = scan.downcast_to_file_source::<ScanSource>()?;
        source.provider.describe.get().map(|_| &source.provider)
    }

    /// Serializes a scan that this codec [takes](Self::takes).
    pub fn encode(
        &self,
        node: &Arc<dyn ExecutionPlan>,
        codec: &dyn PhysicalExtensionCodec,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Vec<u8>> {
        let scan = node
            .downcast_ref::<DataSourceExec>()
            .and_then(DataSourceExec::downcast_to_file_source::<ScanSource>);
        let (config, source) = scan.ok_or_else(damaged)?;
        let describe = source.provider.describe.get().ok_or_else(damaged)?;
        let mut tables = self.tables();
        tables.push((source.provider.clone(), describe()?));
        let expr = |expr: &PhysicalExprRef| converter.physical_expr_to_proto(expr, codec);
        let groups = groups_for_workers(config, &source.provider);
        let columns = source.projection.source.iter();
        let message = ScanMessage {
            table: tables.len() as u64 - 1,
            groups,
            columns: columns.map(|column| expr(&column.expr)).collect::<Result<_>>()?,
            names: source.projection.source.iter().map(|column| column.alias.clone()).collect(),
            filters: source
                .filters
                .iter()
                .filter(|filter| !DynamicFilterTracking::classify(filter).contains_dynamic_filter())
                .map(expr)
                .collect::<Result<_>>()?,
            limit: config.limit.map(|limit| limit as u64),
            members: serde_json::to_string(&*source.members).map_err(|_| damaged())?,
        };
        Ok(message.encode_to_vec())
    }

    /// The inverse of [`Self::encode`].
    pub fn decode(
        &self,
        bytes: &[u8],
        context: &PhysicalPlanDecodeContext<'_>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let message = ScanMessage::decode(bytes).map_err(|_| damaged())?;
        let provider = self.tables().get(message.table as usize).map(|(table, _)| table.clone());
        let provider = provider.ok_or_else(damaged)?;
        let expr =
            |node| converter.proto_to_physical_expr(node, provider.schema.table_schema(), context);
        let columns = message
            .columns
            .iter()
            .zip(&message.names)
            .map(|(node, name)| Ok(ProjectionExpr::new(expr(node)?, name)));
        let columns = ProjectionExprs::new(columns.collect::<Result<Vec<_>>>()?);
        let task = context.task_ctx();
        let scan_context = ScanContext::new(task.session_config(), &task.runtime_env());
        let mut source = ScanSource::new(provider.clone(), scan_context);
        source.members = Arc::new(serde_json::from_str(&message.members).map_err(|_| damaged())?);
        source.projection = SplitProjection::new(provider.schema.file_schema(), &columns);
        source.filters = message.filters.iter().map(expr).collect::<Result<_>>()?;
        let group = |group: &GroupMessage| {
            let items = group.items.as_chunks().0.iter();
            items
                .map(|&[file, start, end]| WorkItem { file: file as usize, range: start..end })
                .collect()
        };
        let groups = message.groups.iter().map(group).collect();
        let column_indices = source.projection.file_indices.clone();
        let config = provider.config(groups, &column_indices, Arc::new(source));
        Ok(DataSourceExec::from_data_source(
            config.with_limit(message.limit.map(|limit| limit as usize)).build(),
        ))
    }
}

/// The work items of each partition. Workers share no state, so if the items of a file need shared
/// state, they all go to one partition.
fn groups_for_workers(config: &FileScanConfig, provider: &Provider) -> Vec<GroupMessage> {
    let is_by_file = provider.table.for_one_scan().is_some();
    let count = config.file_groups.len();
    let mut groups = vec![GroupMessage::default(); count];
    for (partition, group) in config.file_groups.iter().enumerate() {
        for item in group.iter().filter_map(|file| file.extension::<WorkItem>()) {
            let partition =
                if is_by_file { item.file * count / provider.files.len() } else { partition };
            groups[partition].items.extend([item.file as u64, item.range.start, item.range.end]);
        }
    }
    groups
}
