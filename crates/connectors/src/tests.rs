//! What the command cannot show. The rest is tested in `tests/python`.

use std::collections::HashMap;
use std::sync::Arc;

use craton_types::node_codec::{decode, encode};
use craton_types::{AccessPolicy, QueryContext};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_plan::{ExecutionPlan, collect, collect_partitioned};
use datafusion::prelude::{SessionConfig, SessionContext};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use url::Url;

use crate::Service;
use crate::planning::PartitionWork;

#[test]
fn addresses_show_their_service() {
    for (address, service) in [
        ("ee://WRI/GPPD/power_plants", Some(Service::EarthEngine)),
        ("https://a.example/rest/services/x/FeatureServer/3/", Some(Service::ArcGis)),
        ("https://a.example/rest/services/x/MapServer?token=1", Some(Service::ArcGis)),
        ("https://a.example/collections/lakes", Some(Service::OgcFeatures)),
        ("https://a.example/collections/v1.lakes/items?f=json", Some(Service::OgcFeatures)),
        ("https://a.example/collections/lakes.csv", None),
        ("s3://bucket/collections/lakes", None),
        ("data/collections/lakes", None),
    ] {
        assert_eq!(Service::of_address(address), service, "{address}");
    }
}

/// The answer of an ArcGIS layer whose ids run from 0 to 99, and which withholds the id `lost`.
fn answer(url: &Url, lost: i64) -> Value {
    let query: HashMap<_, _> = url.query_pairs().collect();
    let Some(condition) = query.get("where") else {
        let fields = [json!({"name": "id", "type": "esriFieldTypeOID"})];
        return json!({"fields": fields, "maxRecordCount": 10});
    };
    let bound = |op| condition.split(op).nth(1)?.split(' ').next()?.parse().ok();
    let ids: Vec<i64> = (bound("id >= ").unwrap_or(0)..bound("id < ").unwrap_or(100)).collect();
    let features = ids.iter().filter(|id| **id != lost).map(|id| json!({"attributes": {"id": id}}));
    json!({"count": ids.len(), "objectIds": ids, "features": Value::from_iter(features)})
}

async fn serve(lost: i64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let root = format!("http://{}", listener.local_addr().unwrap());
    let address = format!("{root}/FeatureServer/0");
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = BufReader::new(socket);
            let mut head = String::new();
            while socket.read_line(&mut head).await.is_ok_and(|bytes| bytes > 2) {}
            let Some(path) = head.split(' ').nth(1) else { continue };
            let body = answer(&format!("{root}{path}").parse().unwrap(), lost);
            let reply = format!("HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}");
            let _ = socket.write_all(reply.as_bytes()).await;
        }
    });
    address
}

/// Each partition's ids, from a plan of its own in which it is the only one, as on a cluster.
async fn read_apart(lost: i64) -> Vec<Result<Vec<i64>>> {
    let config = SessionConfig::new()
        .with_target_partitions(3)
        .with_round_robin_repartition(false)
        .with_option_extension(QueryContext::new(AccessPolicy::UNRESTRICTED));
    let context = SessionContext::new_with_config(config);
    let state = context.state();
    let options = [("concurrency".to_owned(), "4".into())];
    let opened = Service::ArcGis.open(&serve(lost).await, &options, true, &state).await.unwrap();
    let plan = state.create_physical_plan(&opened.plan).await.unwrap();
    let bytes = encode(&plan).unwrap().unwrap();
    let input = Arc::clone(plan.children()[0]);
    assert!(encode(&input).is_none());

    let schema = input.schema();
    let mut concurrency = 0;
    let mut all = Vec::new();
    for partition in collect_partitioned(input, context.task_ctx()).await.unwrap() {
        let share = partition[0].column(0).as_string::<i32>().value(0);
        concurrency += serde_json::from_str::<PartitionWork>(share).unwrap().limits.concurrency;
        let input: Arc<dyn ExecutionPlan> =
            MemorySourceConfig::try_new_exec(&[partition], Arc::clone(&schema), None).unwrap();
        let task = decode(&bytes, &[input]).unwrap();
        assert_eq!(task.schema(), plan.schema());
        all.push(collect(task, context.task_ctx()).await.map(|batches| {
            let ids = batches.iter().map(|batch| batch.column(0).as_primitive::<Int64Type>());
            ids.flat_map(|ids| ids.values().to_vec()).collect()
        }));
    }
    assert_eq!((all.len(), concurrency), (3, 4));
    all
}

#[tokio::test]
async fn partitions_run_apart_and_each_checks_its_own_count() {
    let ids: Vec<i64> = read_apart(-1).await.into_iter().flat_map(Result::unwrap).collect();
    assert_eq!(ids, Vec::from_iter(0..100));
    let errors = read_apart(50).await.into_iter().filter_map(Result::err);
    let errors: Vec<String> = errors.map(|error| error.to_string()).collect();
    assert!(matches!(&errors[..], [error] if error.contains("counts 30 features, but gave 29")));
}
