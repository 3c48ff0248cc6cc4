use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;

use super::csv;
use crate::{OptionValue, PlannedWrite, Session, Sink, SinkFactory, Statement, WriteOptions};

/// The options and the number of rows of each write that has run.
type Writes = Arc<Mutex<Vec<(Vec<(String, OptionValue)>, u64)>>>;

/// Takes the addresses that start with `log://`, and notes each write to one.
#[derive(Default)]
struct Log {
    writes: Writes,
    options: Vec<(String, OptionValue)>,
}

#[async_trait]
impl SinkFactory for Log {
    fn claims_address(&self, address: &str) -> bool {
        address.starts_with("log://")
    }

    async fn open(
        &self,
        _: &str,
        options: &[(String, OptionValue)],
        _: &SessionState,
    ) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(Self { writes: Arc::clone(&self.writes), options: options.to_vec() }))
    }
}

#[async_trait]
impl Sink for Log {
    fn name(&self) -> &str {
        "the log"
    }

    async fn plan(self: Arc<Self>, query: DataFrame) -> Result<PlannedWrite> {
        let run = Box::pin(async move {
            let rows = query.count().await? as u64;
            self.writes.lock().unwrap().push((self.options.clone(), rows));
            Ok(rows)
        });
        Ok(PlannedWrite { input: None, run })
    }
}

#[tokio::test]
async fn a_users_sink_gets_typed_options_and_runs_only_with_its_statement() {
    let log = Log::default();
    let writes = Arc::clone(&log.writes);
    let session = Session::builder().sink(log).build().unwrap();

    let plan = csv(&session, "EXPLAIN COPY (VALUES (1)) TO 'log://a'").await.unwrap();
    assert!(plan.contains("WriteExec: the log"), "{plan}");
    let copy = Statement::parse("COPY (VALUES (1), (2)) TO 'log://a' (KEYS ['a,b'], retries $1)");
    session.execute(copy.unwrap().bind(vec![3.into()]).unwrap()).await.unwrap();

    let options = vec![
        ("keys".to_owned(), OptionValue::List(vec!["a,b".into()])),
        ("retries".to_owned(), OptionValue::Integer(3)),
    ];
    assert_eq!(*writes.lock().unwrap(), [(options, 2)]);
}

#[tokio::test]
async fn a_file_keeps_the_order_of_a_large_table_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("numbers.csv");
    let session = Session::builder().threads(4.try_into().unwrap()).build().unwrap();
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..200_000));
    let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
    let frame = crate::Frame::from_batches(&session, batch.schema(), &[batch]).unwrap();
    frame.write(path.to_str().unwrap(), WriteOptions::default()).await.unwrap();

    let text = std::fs::read_to_string(path).unwrap();
    assert!(text.lines().skip(1).map(|line| line.parse::<i64>().unwrap()).eq(0..200_000));
}
