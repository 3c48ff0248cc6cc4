//! Tests of cutting plans into stages and of serializing them, with no scheduler or worker.

use std::collections::HashMap;
use std::sync::Arc;

use craton_formats::ScanCodec;
use craton_query::{SpatialJoinExec, with_spatial_sql};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};

use crate::Plan;
use crate::plan::{ClusterSize, StagePlanner, distribute_joins};
use crate::route::{RouteExec, RouteMode};
use crate::stage::{
    BodyCodec, StageCodec, StageExec, decode_from_shuffle, encode_for_shuffle, shuffle_schema,
};

const PARTITIONS: usize = 3;
const JOIN: &str = "SELECT z.id FROM zones z JOIN points p ON ST_Contains(z.g, p.g)";
const GROUPS: &str = "SELECT id % 7, count(*) FROM points GROUP BY 1";

async fn session() -> SessionContext {
    let config = SessionConfig::new().with_target_partitions(PARTITIONS).with_batch_size(100);
    let builder = SessionStateBuilder::new().with_config(config).with_default_features();
    let session = SessionContext::new_with_state(with_spatial_sql(builder, Vec::new()).build());
    for sql in [
        "CREATE TABLE zones AS SELECT value AS id, ST_MakeEnvelope(value, 0, value + 1, 1) AS g FROM range(4)",
        "CREATE TABLE points AS SELECT value AS id, ST_Point(value, 0.5) AS g FROM range(900)",
        "SET datafusion.optimizer.enable_round_robin_repartition = false",
        "SET datafusion.optimizer.enable_dynamic_filter_pushdown = false",
    ] {
        session.sql(sql).await.unwrap().collect().await.unwrap();
    }
    session
}

async fn plan_of(session: &SessionContext, sql: &str) -> Plan {
    session.sql(sql).await.unwrap().create_physical_plan().await.unwrap()
}

async fn distributed(sql: &str, broadcast_bytes: usize) -> Plan {
    let size =
        ClusterSize { workers: 2, threads: PARTITIONS, partitions: PARTITIONS, broadcast_bytes };
    distribute_joins(plan_of(&session().await, sql).await, size).unwrap()
}

async fn stages_of(plan: &Plan) -> Result<Plan> {
    let state = &session().await.state();
    let planner = StagePlanner {
        state,
        settings: HashMap::new(),
        broadcast_bytes: usize::MAX,
        is_analyzed: false,
        validates: true,
    };
    planner.plan_stages(plan)
}

/// The nodes of type `T` in `plan`, from the top down.
fn nodes<T: ExecutionPlan>(plan: &Plan) -> Vec<&T> {
    let below = plan.children().into_iter().flat_map(nodes);
    plan.downcast_ref().into_iter().chain(below).collect()
}

fn route_modes(plan: &Plan) -> Vec<RouteMode> {
    nodes::<RouteExec>(plan).iter().map(|route| route.mode).collect()
}

#[tokio::test]
async fn a_stage_ends_at_each_repartition() {
    let session = session().await;
    let filtered =
        stages_of(&plan_of(&session, "SELECT id FROM points WHERE id > 1").await).await.unwrap();
    assert_eq!(nodes::<StageExec>(&filtered).len(), 1);

    let grouped = stages_of(&plan_of(&session, GROUPS).await).await.unwrap();
    let stages = nodes::<StageExec>(&grouped);
    let shuffled_to: Vec<_> =
        stages.iter().map(|it| it.stage.shuffle_output.map(|to| to.tasks as usize)).collect();
    assert_eq!(shuffled_to, [None, Some(PARTITIONS)]);
}

#[tokio::test]
async fn a_small_build_side_is_broadcast() {
    let plan = distributed(JOIN, usize::MAX).await;
    assert_eq!(route_modes(&plan), []);
    let stages = stages_of(&plan).await.unwrap();
    assert_eq!(nodes::<StageExec>(&stages)[0].stage.is_broadcast, [true, false]);
}

#[tokio::test]
async fn a_large_build_side_is_replicated_unless_its_rows_are_preserved() {
    use RouteMode::{PartitionedInFixedOrder, Replicated};
    let inner = distributed(JOIN, 0).await;
    assert_eq!(route_modes(&inner), [Replicated, PartitionedInFixedOrder]);
    assert_eq!(nodes::<StageExec>(&stages_of(&inner).await.unwrap()).len(), 3);

    let left = distributed(&JOIN.replace("JOIN", "LEFT JOIN"), 0).await;
    assert_eq!(route_modes(&left), [PartitionedInFixedOrder, Replicated]);
    let full = distributed(&JOIN.replace("JOIN", "FULL JOIN"), 0).await;
    assert_eq!(nodes::<SpatialJoinExec>(&full).len(), 2);
}

#[tokio::test]
async fn an_input_that_could_change_between_two_reads_is_joined_in_one_task() {
    let sql = JOIN.replace("JOIN points", "LEFT JOIN (SELECT * FROM points WHERE random() < 0.5)");
    let plan = distributed(&sql, 0).await;
    assert_eq!(route_modes(&plan), []);
    assert_eq!(plan.output_partitioning().partition_count(), 1);
}

#[tokio::test]
async fn a_users_function_stays_in_the_client_whatever_its_name() {
    for name in ["own", "abs"] {
        let session = session().await;
        let identity = Arc::new(|args: &[ColumnarValue]| Ok(args[0].clone()));
        session.register_udf(create_udf(
            name,
            vec![DataType::Int64],
            DataType::Int64,
            Volatility::Immutable,
            identity,
        ));
        let plan = plan_of(&session, &format!("SELECT {name}(id) FROM points")).await;
        assert!(stages_of(&plan).await.is_err(), "{name}");
    }
    stages_of(&plan_of(&session().await, "SELECT abs(id) FROM points").await).await.unwrap();
}

#[tokio::test]
async fn stages_survive_serialization_and_a_cut_off_body_is_an_error() {
    let session = session().await;
    let stages = stages_of(&distributed(JOIN, 0).await).await.unwrap();
    let codec = StageCodec::default();
    let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&stages), &codec).unwrap();
    let copy =
        physical_plan_from_bytes_with_extension_codec(&bytes, &session.task_ctx(), &codec).unwrap();
    let [before, after] = [&stages, &copy].map(|plan| {
        nodes::<StageExec>(plan).iter().map(|it| it.stage.body.clone()).collect::<Vec<_>>()
    });
    assert_eq!(before, after);

    let codec = BodyCodec::new(ScanCodec::default(), &session.state());
    let top = codec.decode(&after[0]).unwrap();
    assert!(
        nodes::<SpatialJoinExec>(&top)[0].is_partitioned(),
        "{}",
        displayable(top.as_ref()).indent(false)
    );
    assert_eq!(route_modes(&codec.decode(&after[1]).unwrap()), [RouteMode::Replicated]);
    assert!(codec.decode(&after[0][..after[0].len() / 2]).is_err());
}

#[tokio::test]
async fn the_shuffle_encoding_leaves_behind_the_buffers_of_other_rows() {
    let session = session().await;
    let plan = plan_of(&session, "SELECT * FROM points WHERE id < 100").await;
    let batch = collect(plan, session.task_ctx()).await.unwrap().remove(0);
    let one_row = batch.slice(1, 1);
    let encoded =
        encode_for_shuffle(&one_row, None, &shuffle_schema(&batch.schema(), false)).unwrap();
    assert!(
        encoded.column(1).get_buffer_memory_size() * 4 < one_row.column(1).get_buffer_memory_size()
    );
    assert_eq!(decode_from_shuffle(&encoded, &batch.schema()).unwrap(), one_row);
}
