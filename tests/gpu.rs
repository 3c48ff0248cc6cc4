//! Queries on the GPU, which give the CPU's answers. Without a card, it is Mesa's lavapipe.

use craton::Session;
use craton_gpu::Gpu;
use craton_query::PlanCodec;
use datafusion::physical_plan::collect;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use futures::TryStreamExt;
use tokio::sync::RwLock;

use crate::support::{cells, counter, explain, run, session};

/// One test closes the process's device, which the others must not be using.
static DEVICE: RwLock<()> = RwLock::const_new(());

const AREA: &str =
    "ST_GeomFromText('POLYGON((1 1, 9 2, 5 5, 8 8, 1 7, 1 1), (2 2, 3 2, 3 4, 2 2))')";

/// Zones that overlap, and pings on a lattice, so that many lie on boundaries. Some are NULL.
async fn zones_and_pings(device: &str) -> Session {
    let session = session();
    for sql in [
        &format!("SET craton.device = '{device}'"),
        "CREATE TABLE zones AS SELECT value AS id,
            ST_Buffer(ST_Point(value % 4 * 3, value / 4 * 3), 2, 1 + value % 3) AS g FROM range(12)",
        "CREATE TABLE pings AS SELECT value AS id, nullif(value % 163, 7) / 16.0 AS x,
            value / 163 / 8.0 AS y FROM range(13000)",
        "CREATE TABLE stored AS SELECT id, CASE WHEN id % 50 = 9 THEN ST_MakeEnvelope(x, y, 9, 9)
            ELSE ST_Point(x, y) END AS g FROM pings",
    ] {
        run(&session, sql).await;
    }
    session
}

async fn rows_on_gpu(session: &Session, sql: &str) -> usize {
    counter(session, sql, &format!("rows_on_gpu[{}]", Gpu::shared().unwrap().name())).await
}

fn fallbacks(session: &Session) -> Vec<String> {
    session.take_warnings().into_iter().filter(|it| it.contains("the CPU does the work")).collect()
}

#[tokio::test]
async fn filters_and_joins_give_the_answers_of_the_cpu() {
    let _device = DEVICE.read().await;
    let cpu = zones_and_pings("cpu").await;
    let gpu = zones_and_pings("gpu").await;
    let point = "ST_Point(x, y)";
    for from in [
        format!("pings p WHERE ST_Contains({AREA}, {point})"),
        format!("pings p WHERE ST_Touches({point}, {AREA})"),
        format!("pings p WHERE id % 3 = 0 AND ST_Disjoint({point}, {AREA})"),
        format!("pings p WHERE id < 99 OR NOT ST_CoveredBy({point}, {AREA})"),
        format!("stored p WHERE ST_Intersects(g, {AREA})"),
        format!("pings p WHERE ST_Within({point}, (SELECT g FROM zones WHERE id = 5))"),
        format!("zones z JOIN pings p ON ST_Contains(z.g, {point}) AND z.id <> p.id % 12"),
        format!("zones z FULL JOIN pings p ON ST_Intersects(z.g, {point})"),
        "zones z JOIN stored p ON ST_Covers(z.g, p.g)".to_owned(),
        format!("pings p WHERE NOT EXISTS (SELECT 1 FROM zones z WHERE ST_Covers(z.g, {point}))"),
    ] {
        let zone = if from.starts_with("zones") { "z.id" } else { "0" };
        let sql = format!("SELECT p.id AS ping, {zone} AS zone FROM {from} ORDER BY 1, 2");
        let expected = run(&cpu, &sql).await;
        assert!(!expected.is_empty() && run(&gpu, &sql).await == expected, "{sql}");
        assert!(rows_on_gpu(&gpu, &sql).await > 4000, "{sql}");
    }
    assert_eq!(fallbacks(&gpu), [""; 0]);
}

#[tokio::test]
async fn other_work_stays_on_the_cpu() {
    let _device = DEVICE.read().await;
    let auto = zones_and_pings("auto").await;
    let gpu = zones_and_pings("gpu").await;
    for from in [
        "pings WHERE ST_Intersects(ST_GeomFromText('LINESTRING(0 0, 9 9)'), ST_Point(x, y))",
        "pings WHERE ST_Contains((SELECT g FROM zones WHERE id < 0), ST_Point(x, y))",
        "zones a JOIN zones b ON ST_Intersects(a.g, b.g)",
        "zones z JOIN pings ON ST_DWithin(z.g, ST_Point(x, y), 0.1)",
    ] {
        let sql = format!("SELECT count(*) FROM {from}");
        assert_eq!(run(&gpu, &sql).await, run(&auto, &sql).await, "{sql}");
        assert_eq!(rows_on_gpu(&gpu, &sql).await, 0, "{sql}");
    }
    let join = "SELECT count(*) FROM zones JOIN pings ON ST_Contains(g, ST_Point(x, y))";
    assert_eq!(counter(&auto, join, "rows_on_cpu").await, 13000);
    assert_eq!(explain(&auto, join).await, explain(&gpu, join).await);
}

#[tokio::test]
async fn explain_analyze_shows_the_card_and_the_share_refined() {
    let _device = DEVICE.read().await;
    let session = zones_and_pings("gpu").await;
    let card = format!("rows_on_gpu[{}]=13.00 K", Gpu::shared().unwrap().name());
    for from in [
        format!("pings WHERE ST_Contains({AREA}, ST_Point(x, y))"),
        "zones JOIN pings ON ST_Contains(g, ST_Point(x, y))".to_owned(),
    ] {
        let plan = run(&session, &format!("EXPLAIN ANALYZE SELECT count(*) FROM {from}")).await;
        let plan = plan.concat();
        assert!(plan.contains(&card) && plan.contains("refined_on_cpu="), "{plan}");
    }
}

#[tokio::test]
async fn a_filter_keeps_the_order_of_its_file_and_survives_serialization() {
    let _device = DEVICE.read().await;
    let session = zones_and_pings("gpu").await;
    let folder = tempfile::tempdir().unwrap();
    for part in 0..4 {
        let rows = format!("SELECT * FROM pings WHERE id / 3250 = {part} ORDER BY id");
        run(&session, &format!("COPY ({rows}) TO '{}/{part}.parquet'", folder.path().display()))
            .await;
    }
    let filter = format!("WHERE ST_Contains({AREA}, ST_Point(x, y))");
    let sql = format!("SELECT * FROM pings {filter} ORDER BY id");
    let expected = run(&session, &sql).await;
    let from_files = format!("SELECT * FROM '{}/*.parquet' {filter}", folder.path().display());
    assert!(explain(&session, &from_files).await.contains("GpuPredicateExec"));
    assert!(run(&session, &from_files).await == expected);

    let plan = session.sql(&sql).await.unwrap().physical_plan().await.unwrap();
    let bytes = physical_plan_to_bytes_with_extension_codec(plan, &PlanCodec).unwrap();
    let context = zones_and_pings("gpu").await.datafusion().task_ctx();
    let plan = physical_plan_from_bytes_with_extension_codec(&bytes, &context, &PlanCodec).unwrap();
    let received = cells(&collect(plan, context).await.unwrap()).unwrap();
    assert!(received.iter().map(|row| row.join(" ")).eq(expected));
}

#[tokio::test]
async fn an_index_that_is_too_large_falls_back_with_a_warning() {
    let _device = DEVICE.read().await;
    let session = zones_and_pings("gpu").await;
    let sql = "SELECT count(*) FROM zones JOIN pings ON ST_Contains(g, ST_Point(x, y))";
    let expected = run(&session, sql).await;
    run(&session, "SET craton.gpu_memory = '100B'").await;
    assert_eq!(run(&session, sql).await, expected);
    assert!(matches!(&fallbacks(&session)[..], [warning] if warning.contains("craton.gpu_memory")));
    assert_eq!(counter(&session, sql, "rows_on_cpu").await, 13000);
}

#[tokio::test]
async fn a_device_that_is_lost_midway_falls_back_and_is_opened_again() {
    let _device = DEVICE.write().await;
    let session = Session::builder().threads(1.try_into().unwrap()).build().unwrap();
    run(&session, "SET craton.device = 'gpu'").await;
    // Each batch is more than a flight, and the first rows come while later ones are on the card.
    run(&session, "SET datafusion.execution.batch_size = 300000").await;
    let sql = "SELECT value FROM range(1500000)
        WHERE ST_Covers(ST_MakeEnvelope(0, 0, 8, 2), ST_Point(value % 10, 1))";
    let mut rows = session.sql(sql).await.unwrap().stream().await.unwrap();
    let mut count = rows.try_next().await.unwrap().unwrap().num_rows();
    Gpu::shared().unwrap().close();
    while let Some(batch) = rows.try_next().await.unwrap() {
        count += batch.num_rows();
    }
    assert_eq!(count, 1_350_000);
    assert!(matches!(&fallbacks(&session)[..], [warning] if warning.contains("the GPU failed")));
    assert_eq!(rows_on_gpu(&session, &sql.replace("1500000", "900")).await, 900);
}

#[test]
fn with_no_adapter_only_gpu_is_an_error() {
    let attempt = |device| {
        let sql =
            format!("SELECT count(*) FROM range(9) WHERE ST_Contains({AREA}, ST_Point(value, 6))");
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_craton"));
        command.args(["sql", "--device", device, &sql]).env("WGPU_ADAPTER_NAME", "no such card");
        command.output().unwrap()
    };
    assert!(attempt("auto").status.success());
    let refused = attempt("gpu");
    let cause = "the device is gpu, but no GPU was found";
    let message = String::from_utf8_lossy(&refused.stderr);
    assert!(refused.status.code() == Some(1) && message.contains(cause), "{message}");
}
