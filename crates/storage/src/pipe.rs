//! Standard input and output, and named pipes.
//!
//! A reader may go over its file several times, as when a schema is inferred again, and most binary
//! formats are read from their end. So what comes through a pipe is first spooled to a temporary file.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datafusion::common::{Result, plan_err};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use crate::file::StoredFile;
use crate::format::Format;
use crate::local_path::LocalPath;
use crate::location::Location;
use crate::spool::Spool;

const STANDARD_INPUT: [&str; 3] = ["-", "/dev/stdin", "/dev/fd/0"];
const STANDARD_OUTPUT: [&str; 3] = ["-", "/dev/stdout", "/dev/fd/1"];

/// A server's own streams are not its clients', and a named pipe leads to another process.
const NOT_SERVED: &str = "this server uses no pipe\nhelp: name a file in its folder";

/// Whether a target with this path is standard output. A file named `-` is written `./-`.
pub fn is_standard_output(path: &str) -> bool {
    STANDARD_OUTPUT.contains(&path)
}

fn is_named_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.file_type().is_fifo())
}

/// The end of a pipe that is read, or the end that is written.
#[derive(Clone)]
pub enum Pipe {
    /// Standard input or standard output.
    Standard,
    /// A named pipe, such as the one that a shell makes for `<(command)`.
    Named(PathBuf),
}

impl Pipe {
    fn at(location: &Location, standard_names: &[&str]) -> Result<Option<Self>> {
        let Location::Local(path) = location else { return Ok(None) };
        let pipe = if standard_names.contains(&path.name().as_str()) {
            Self::Standard
        } else if is_named_pipe(path) || path.name() == "/dev/null" {
            Self::Named(path.to_path_buf())
        } else {
            return Ok(None);
        };
        if path.access().is_confined() {
            return plan_err!("{}: {NOT_SERVED}", path.name());
        }
        Ok(Some(pipe))
    }

    /// The pipe that `target` names, if it is one. A confined access policy refuses it.
    pub fn to_write(target: &Location) -> Result<Option<Self>> {
        Self::at(target, &STANDARD_OUTPUT)
    }

    /// Whether what is written to it would appear on a terminal.
    pub fn shows_on_terminal(&self) -> bool {
        matches!(self, Self::Standard) && io::stdout().is_terminal()
    }

    /// Opens it for writing. A named pipe blocks until it has a reader.
    pub(crate) fn open_to_write(&self) -> io::Result<File> {
        match self {
            Self::Standard => Ok(io::stdout().as_fd().try_clone_to_owned()?.into()),
            Self::Named(path) => File::options().write(true).open(path),
        }
    }
}

type Spooling = Shared<BoxFuture<'static, Result<Arc<Spool>, String>>>;

/// Spools on a thread of its own, which a runtime does not wait for and a cancelled query does not stop.
fn start_spooling(fill: impl FnOnce() -> io::Result<Spool> + Send + 'static) -> Spooling {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let _ = sender.send(fill().map(Arc::new).map_err(|cause| cause.to_string()));
    });
    receiver.map(|sent| sent.unwrap_or_else(|cause| Err(cause.to_string()))).boxed().shared()
}

/// If `location` is a pipe, reads it to its end and gives that as a file.
///
/// Standard input can be read only once, so it is kept for the life of the process. A named pipe
/// is opened anew each time.
pub(crate) async fn read(location: &Location) -> Result<Option<StoredFile>> {
    static SPOOLED_INPUT: OnceLock<Spooling> = OnceLock::new();
    let (Some(pipe), Location::Local(path)) = (Pipe::at(location, &STANDARD_INPUT)?, location)
    else {
        return Ok(None);
    };
    let (name, spooling) = match pipe {
        Pipe::Standard if io::stdin().is_terminal() => {
            return plan_err!(
                "stdin: it is a terminal\nhelp: pipe a file in, or write ./- for a file named -"
            );
        }
        Pipe::Standard => {
            let start = || start_spooling(|| Spool::fill(io::stdin().lock()));
            ("stdin".to_owned(), SPOOLED_INPUT.get_or_init(start).clone())
        }
        Pipe::Named(named) => (path.name(), start_spooling(|| Spool::fill(File::open(named)?))),
    };
    let shown = Location::Local(LocalPath::new(name.into(), path.access()));
    let spool = spooling.await.map_err(|cause| shown.error(cause))?;
    let extension = spool.extension;
    let mut file = StoredFile::spooled(shown, spool)?;
    if let (None, Some(extension)) = (Format::of_path(&file.file_name), extension) {
        file.file_name = format!("{}.{extension}", file.file_name);
    }
    Ok(Some(file))
}
