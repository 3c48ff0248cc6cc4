//! Routing rows to the partitions of a join must make every pair meet exactly once.

use std::sync::Arc;

use craton_index::PartitionScheme;
use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take_record_batch};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::{Plan, only_spatial_join, session};
use crate::partitioned::{PartitionMap, PartitionRouter, PartitionSampler};

const PARTITIONS: u32 = 5;

/// Boxes of many sizes. A quarter of them are equal, and some are empty or NULL.
const BOXES: &str = "CREATE TABLE boxes AS SELECT CASE
    WHEN value % 4 = 0 THEN ST_MakeEnvelope(7, 7, 8, 8)
    WHEN value % 31 = 0 THEN ST_GeomFromText('POLYGON EMPTY')
    WHEN value % 37 <> 0 THEN ST_Expand(ST_Point(value * 37 % 101, value * 53 % 103), 1 + value % 6)
    END AS g FROM range(300)";

/// A table whose partitions have the rows of `rows` that `routes` sends to them.
fn routed(rows: &RecordBatch, routes: &[(u32, u32)]) -> Plan {
    let partition = |number| {
        let own: UInt32Array =
            routes.iter().filter(|route| route.1 == number).map(|route| route.0).collect();
        vec![take_record_batch(rows, &own).unwrap()]
    };
    let partitions: Vec<_> = (0..PARTITIONS).map(partition).collect();
    MemorySourceConfig::try_new_exec(&partitions, rows.schema(), None).unwrap()
}

#[tokio::test]
async fn a_partitioned_join_has_as_many_rows_as_the_whole_one() {
    let session = session().await;
    session.sql(BOXES).await.unwrap().collect().await.unwrap();
    let run = async |plan: Plan| {
        concat_batches(&plan.schema(), &collect(plan, session.task_ctx()).await.unwrap()).unwrap()
    };
    for on in [
        "ST_Intersects(a.g, b.g)",
        "ST_Equals(a.g, b.g)",
        "ST_DWithin(a.g, b.g, 3)",
        "ST_KNN(a.g, b.g, 3)",
    ] {
        let query = session.sql(&format!("SELECT a.g FROM boxes a JOIN boxes b ON {on}")).await;
        let plan = query.unwrap().create_physical_plan().await.unwrap();
        let join = only_spatial_join(&plan);
        let readers = join.envelope_readers().unwrap();
        let inputs = [run(Arc::clone(join.left())).await, run(Arc::clone(join.right())).await];
        let [build_sample, probe_sample] = [0, 1].map(|side| {
            let mut sampler = PartitionSampler::new(readers[side].clone());
            sampler.add(&inputs[side]).unwrap();
            [sampler.finish()]
        });
        let samples = [&probe_sample[..], &build_sample[..]];
        let map = PartitionMap::new(
            &readers[0],
            samples,
            PartitionScheme::default(),
            PARTITIONS as usize,
        );
        let [build_router, mut probe_router] =
            readers.map(|reader| PartitionRouter::new(reader, map.clone()));

        let replicas = build_router.replicate(&inputs[0]).unwrap();
        assert!(replicas.len() < inputs[0].num_rows() * PARTITIONS as usize, "{on}");
        let homes: Vec<_> = (0..).zip(probe_router.partition(&inputs[1], true).unwrap()).collect();
        assert!((0..PARTITIONS).all(|number| homes.iter().any(|route| route.1 == number)), "{on}");

        let partitioned =
            join.partitioned([routed(&inputs[0], &replicas), routed(&inputs[1], &homes)]);
        assert_eq!(partitioned.properties().partitioning.partition_count(), PARTITIONS as usize);
        let rows = run(Arc::new(partitioned)).await.num_rows();
        assert_eq!(rows, run(plan).await.num_rows(), "{on}");
    }
}

#[tokio::test]
async fn huge_rows_draw_the_replicated_side_to_one_partition_only() {
    let session = session().await;
    let boxes = "CREATE TABLE boxes AS SELECT
        ST_Expand(ST_Point(value * 37 % 101, value * 53 % 103), CASE WHEN value < 20 THEN 300 ELSE 0.1 END) AS g
        FROM range(3000)";
    session.sql(boxes).await.unwrap().collect().await.unwrap();
    let query =
        session.sql("SELECT a.g FROM boxes a JOIN boxes b ON ST_Intersects(a.g, b.g)").await;
    let plan = query.unwrap().create_physical_plan().await.unwrap();
    let join = only_spatial_join(&plan);
    let [reader, _] = join.envelope_readers().unwrap();
    let batches = collect(Arc::clone(join.left()), session.task_ctx()).await.unwrap();
    let rows = concat_batches(&join.left().schema(), &batches).unwrap();
    let mut sampler = PartitionSampler::new(reader.clone());
    sampler.add(&rows).unwrap();
    let samples = [&[sampler.finish()][..], &[]];
    let map = PartitionMap::new(&reader, samples, PartitionScheme::default(), PARTITIONS as usize);
    let mut router = PartitionRouter::new(reader, map);

    let replicas = router.replicate(&rows).unwrap();
    assert!(replicas.len() < rows.num_rows() * 5 / 2, "{}", replicas.len());
    let homes: Vec<_> = (0..).zip(router.partition(&rows, true).unwrap()).collect();
    let partitioned = Arc::new(join.partitioned([routed(&rows, &homes), routed(&rows, &replicas)]));
    let count = async |plan: Plan| {
        let batches = collect(plan, session.task_ctx()).await.unwrap();
        batches.iter().map(RecordBatch::num_rows).sum::<usize>()
    };
    assert_eq!(count(partitioned).await, count(plan).await);
}
