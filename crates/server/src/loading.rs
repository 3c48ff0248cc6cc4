//! `COPY ... FROM STDIN`: feeding a client's data to an `INSERT` as it comes.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_err;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream;
use pgwire::messages::copy::CopyInResponse;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::sync::mpsc::{self, Receiver};
use tokio::sync::oneshot;

use crate::backend::Backend;
use crate::command::CopyIn;
use crate::copy::{CopyFormat, CopyReader};
use crate::error::{CANCELED, PROTOCOL_VIOLATION, Result, ServerError};
use crate::wire::Output;

/// Loads all the rows or none, and gives their number.
pub async fn load(
    copy: &CopyIn,
    backend: &Backend,
    requests: &mut Receiver<Request>,
    out: &mut Output,
) -> Result<u64> {
    let fields = backend.fields_of(copy).await?;
    let mut reader = CopyReader::new(&copy.format, &fields);

    // `None` marks the end. A channel that closes without it must not pass for a whole load.
    let (sender, receiver) = mpsc::channel::<Option<RecordBatch>>(2);
    let (ask, asked) = oneshot::channel();
    let next = |(mut receiver, ask): (Receiver<_>, Option<oneshot::Sender<()>>)| async move {
        ask.map(|ask| ask.send(()));
        match receiver.recv().await {
            Some(batch) => Ok(Option::map(batch, |batch| (batch, (receiver, None)))),
            None => exec_err!("the data of COPY has stopped"),
        }
    };
    let batches = stream::try_unfold((receiver, Some(ask)), next);
    let batches = Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&reader.schema), batches));
    let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
    let insert = async {
        Result::<_>::Ok(
            backend.session().insert_batches(copy.table.clone(), &names, batches).await?,
        )
    };

    // The client is asked for its data only once the statement has been found sound. If the insert
    // stops listening, its own error is the one to report.
    let feed = async {
        if asked.await.is_err() {
            return Ok(());
        }
        let format = i8::from(matches!(copy.format, CopyFormat::Binary));
        let formats = vec![format.into(); fields.len()];
        out.send(Reply::CopyInResponse(CopyInResponse::new(format, formats.len() as i16, formats)))
            .await?;
        out.flush().await?;
        loop {
            match requests.recv().await {
                Some(Request::CopyData(piece)) => {
                    if let Some(batch) = reader.push(&piece.data)?
                        && sender.send(Some(batch)).await.is_err()
                    {
                        return Ok(());
                    }
                }
                Some(Request::CopyDone(_)) => break,
                Some(Request::CopyFail(failure)) => {
                    return Err(ServerError::new(
                        CANCELED,
                        format!("COPY from stdin failed: {}", failure.message),
                    ));
                }
                // A driver sends these after any statement, before it knows that this is a `COPY`.
                Some(Request::Flush(_) | Request::Sync(_)) => {}
                _ => {
                    return Err(ServerError::new(
                        PROTOCOL_VIOLATION,
                        "this message was not expected within COPY",
                    ));
                }
            }
        }
        for last in [Some(reader.finish()?), None] {
            let _ = sender.send(last).await;
        }
        Ok(())
    };
    Ok(futures::try_join!(insert, feed)?.0)
}
