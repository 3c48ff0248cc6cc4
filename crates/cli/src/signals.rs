//! The signals that ask a command to stop.

use std::fmt;
use std::task::Poll;

use tokio::signal::unix::{SignalKind, signal};

use crate::Failure;

/// Why a command is to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// Ctrl-C.
    Interrupted,
    /// What `kill`, `timeout` and service managers send.
    Terminated,
}

impl Stop {
    pub const ALL: &[Self] = &[Self::Interrupted, Self::Terminated];

    fn kind(self) -> SignalKind {
        match self {
            Self::Interrupted => SignalKind::interrupt(),
            Self::Terminated => SignalKind::terminate(),
        }
    }

    /// The code by which shells know it.
    pub fn exit_code(self) -> u8 {
        128 + self.kind().as_raw_value() as u8
    }

    /// Gives the first of `stops` that arrives from now on. None of them kills the process any more.
    pub fn first_of(stops: &[Self]) -> Result<impl Future<Output = Self> + use<>, Failure> {
        let listeners = stops.iter().map(|&stop| Ok((stop, signal(stop.kind())?)));
        let mut listeners = listeners
            .collect::<std::io::Result<Vec<_>>>()
            .map_err(|cause| Failure::Other(format!("cannot listen for signals: {cause}")))?;
        Ok(std::future::poll_fn(move |context| {
            let arrived = listeners.iter_mut().find_map(|(stop, listener)| {
                listener.poll_recv(context).is_ready().then_some(*stop)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        }))
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Interrupted => "interrupted",
            Self::Terminated => "terminated",
        })
    }
}
