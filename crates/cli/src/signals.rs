//! The signals that ask a command to stop.

use std::task::Poll;
use std::{fmt, io};

use tokio::signal::unix::{SignalKind, signal};

/// A signal that asks a command to stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StopSignal {
    /// Ctrl-C.
    Interrupted,
    /// What `kill`, `timeout` and service managers send.
    Terminated,
}

impl StopSignal {
    pub const ALL: &[Self] = &[Self::Interrupted, Self::Terminated];

    fn kind(self) -> SignalKind {
        match self {
            Self::Interrupted => SignalKind::interrupt(),
            Self::Terminated => SignalKind::terminate(),
        }
    }

    /// The exit code that a shell gives to a process that this signal has killed.
    pub fn exit_code(self) -> u8 {
        128 + self.kind().as_raw_value() as u8
    }

    /// Waits for the first of `signals` to arrive. From this call on, none of them kills the process.
    pub fn first_of(signals: &[Self]) -> io::Result<impl Future<Output = Self> + use<>> {
        let listeners = signals.iter().map(|&stop| Ok((stop, signal(stop.kind())?)));
        let mut listeners = listeners
            .collect::<io::Result<Vec<_>>>()
            .map_err(|cause| io::Error::other(format!("cannot listen for signals: {cause}")))?;
        Ok(std::future::poll_fn(move |context| {
            let arrived = listeners.iter_mut().find_map(|(stop, listener)| {
                listener.poll_recv(context).is_ready().then_some(*stop)
            });
            arrived.map_or(Poll::Pending, Poll::Ready)
        }))
    }
}

impl fmt::Display for StopSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Interrupted => "interrupted",
            Self::Terminated => "terminated",
        })
    }
}
