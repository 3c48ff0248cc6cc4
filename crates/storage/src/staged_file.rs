//! Writing one file atomically.
//!
//! A local file is staged in a hidden folder beside its target, and renamed over it. An object is
//! sent as a multipart upload, which its store shows only once the last part has arrived. A pipe
//! gets its bytes as they are made, since nothing can make its reader see all of them at once.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use craton_types::AccessPolicy;
use datafusion::common::{Result, exec_datafusion_err};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;

use crate::format::Format;
use crate::location::Location;
use crate::pipe::Pipe;
use crate::scratch::ScratchFolder;
use crate::staging::{REMOVAL, Staging};

const BUFFER_BYTES: usize = 256 << 10;
/// Stores take up to 10,000 parts, so an object may have about 670 GB.
const UPLOAD_PART_BYTES: usize = 64 << 20;

/// Atomically replaces the file at a path or URL with `bytes`.
pub async fn write_bytes(path: &str, bytes: Vec<u8>, access: &AccessPolicy) -> Result<()> {
    write_file(Location::parse(path, access).await?, move |out| out.write_all(&bytes)).await
}

/// Atomically replaces the file at `target` with what `write` writes. `write` may block.
pub async fn write_file(
    target: Location,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Result<()> {
    let mut staged = StagedFile::new(target)?;
    let name = staged.name();
    let written = crate::blocking::run_blocking(move || {
        write(staged.out()?)?;
        staged.commit()
    });
    written.await.map_err(|cause| exec_datafusion_err!("cannot write {name}: {}", cause.message()))
}

enum StagingArea {
    Beside(Staging),
    Temporary(ScratchFolder),
}

enum Out {
    File(File),
    Replacement(Replacement),
    /// A pipe, and for standard output the flag to set if its reader has gone.
    Pipe(File, Option<Arc<AtomicBool>>),
    Upload(Box<object_store::buffered::BufWriter>),
}

/// A file that must be synced to disk before it replaces an old one. Writeback starts as it is
/// written, so that the final sync has little to wait for.
struct Replacement {
    file: File,
    sent: u64,
    unsent: u64,
}

impl Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const STEP_BYTES: u64 = 8 << 20;
        let written = self.file.write(bytes)?;
        self.unsent += written as u64;
        if self.unsent >= STEP_BYTES {
            // This advice makes Linux start writing the dirty pages back. It is safe to ignore a
            // failure.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fadvise(
                &self.file,
                self.sent,
                self.unsent.try_into().ok(),
                rustix::fs::Advice::DontNeed,
            );
            self.sent += std::mem::take(&mut self.unsent);
        }
        Ok(written)
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.write(bytes),
            Self::Replacement(replacement) => replacement.write(bytes),
            Self::Pipe(pipe, flag) => pipe.write(bytes).inspect_err(|cause| {
                let is_closed = cause.kind() == io::ErrorKind::BrokenPipe;
                flag.iter().for_each(|flag| flag.store(is_closed, Relaxed));
            }),
            Self::Upload(upload) => Handle::current().block_on(upload.write(bytes)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A new file, with any sidecars, that stays invisible until it is [committed](Self::commit).
/// Unless its target is local, it must be used where blocking is allowed.
pub struct StagedFile {
    target: Location,
    // Declared before the staging area, so that the file is closed before its folder is removed.
    out: Option<BufWriter<Out>>,
    staging_area: StagingArea,
    file_name: String,
    pipe: Option<Pipe>,
    is_append: bool,
    is_held_back: bool,
    is_pipe_closed: Arc<AtomicBool>,
}

/// A symbolic link is kept, and the file that it points to is replaced.
fn through_link(target: Location) -> Location {
    let is_pipe = !matches!(Pipe::to_write(&target), Ok(None));
    match &target {
        Location::Local(path) if path.is_symlink() && !is_pipe => {
            let real = path.canonicalize().unwrap_or_else(|_| path.to_path_buf());
            Location::Local(path.with_path(real))
        }
        _ => target,
    }
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    let Ok(old) = fs::metadata(path) else { return Ok(()) };
    // A File Geodatabase is a folder that counts as one file.
    let is_geodatabase = Format::of_path(&path.to_string_lossy()) == Some(Format::FileGeodatabase);
    if !(old.is_file() || (old.is_dir() && is_geodatabase)) {
        return Err(io::Error::other("it is not a regular file"));
    }
    if old.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    Ok(())
}

impl StagedFile {
    /// Starts a file that will replace `target`. It fails if that cannot be written.
    pub fn new(target: Location) -> Result<Self> {
        let target = through_link(target);
        let pipe = Pipe::to_write(&target)?;
        let staging_area = match &target {
            Location::Local(path) if pipe.is_none() => {
                check_replaceable(path).and_then(|()| Staging::new(path)).map(StagingArea::Beside)
            }
            Location::Http(_) => Err(io::Error::other("it is a web address")),
            _ => ScratchFolder::new().map(StagingArea::Temporary),
        };
        Ok(Self { pipe, ..Self::in_area(target, staging_area)? })
    }

    /// Like [`Self::new`], for a file that will hold the old one's rows too. It waits for any other
    /// writer of a local `target` to finish.
    pub async fn appending(target: Location) -> Result<Self> {
        let target = through_link(target);
        let Location::Local(path) = &target else { return Self::new(target) };
        let staging = async {
            check_replaceable(path)?;
            Staging::when_free(path).await
        };
        let staging = staging.await;
        Ok(Self { is_append: true, ..Self::in_area(target, staging.map(StagingArea::Beside))? })
    }

    fn in_area(target: Location, staging_area: io::Result<StagingArea>) -> Result<Self> {
        let staging_area =
            staging_area.map_err(|cause| target.error(format!("cannot write it: {cause}")))?;
        let file_name = target.name().rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Self {
            target,
            out: None,
            staging_area,
            file_name,
            pipe: None,
            is_append: false,
            is_held_back: false,
            is_pipe_closed: Arc::default(),
        })
    }

    /// Keeps the bytes for a pipe in a temporary file until the commit. Otherwise they go out at once.
    pub fn hold_back(&mut self) {
        self.is_held_back = true;
    }

    /// A flag that is set once the reader of standard output has gone away, as `head` does. Encoders
    /// would otherwise bury that among their own errors.
    pub fn closed_pipe_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.is_pipe_closed)
    }

    /// The target's path or URL, for messages.
    pub fn name(&self) -> String {
        self.target.name()
    }

    /// Where to make the file, for a writer that cannot use [`Self::out`]. Sidecars go beside it.
    pub fn path(&self) -> PathBuf {
        match &self.staging_area {
            StagingArea::Beside(staging) => staging.files().join(&self.file_name),
            StagingArea::Temporary(folder) => folder.path().join(&self.file_name),
        }
    }

    /// An unnamed temporary file on the same disk.
    pub fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.path().with_file_name(""))
    }

    /// The writer of the file's contents, which is opened on first use.
    pub fn out(&mut self) -> io::Result<&mut (dyn Write + Send)> {
        let out = match (self.out.take(), &self.target) {
            (Some(out), _) => out,
            (None, Location::Object { store, path, .. }) => {
                let upload = object_store::buffered::BufWriter::with_capacity(
                    Arc::clone(store),
                    path.clone(),
                    UPLOAD_PART_BYTES,
                );
                BufWriter::with_capacity(
                    BUFFER_BYTES,
                    Out::Upload(Box::new(upload.with_max_concurrency(2))),
                )
            }
            (None, _) if let Some(pipe) = self.pipe.as_ref().filter(|_| !self.is_held_back) => {
                let flag = matches!(pipe, Pipe::Standard).then(|| self.closed_pipe_flag());
                BufWriter::with_capacity(BUFFER_BYTES, Out::Pipe(pipe.open_to_write()?, flag))
            }
            (None, target) => {
                let file = File::create(self.path())?;
                let out = match target {
                    Location::Local(path) if path.exists() => {
                        Out::Replacement(Replacement { file, sent: 0, unsent: 0 })
                    }
                    _ => Out::File(file),
                };
                BufWriter::with_capacity(BUFFER_BYTES, out)
            }
        };
        Ok(self.out.insert(out))
    }

    /// Makes the commit remove the old sidecar with this extension, which would describe the old
    /// rows.
    pub fn remove_sidecar(&self, extension: &str) -> io::Result<()> {
        File::create(self.path().with_extension(format!("{extension}.{REMOVAL}"))).map(drop)
    }

    /// Discards the file. Dropping it does too, but leaves any uploaded parts for the store to
    /// expire.
    pub fn abandon(mut self) {
        if let Some((Out::Upload(mut upload), _)) = self.out.take().map(BufWriter::into_parts) {
            let _ = Handle::current().block_on(upload.abort());
        }
    }

    /// Replaces the target with the staged file and its sidecars.
    pub fn commit(mut self) -> Result<()> {
        if self.pipe.is_some() && std::mem::take(&mut self.is_held_back) {
            self.out.take().map_or(Ok(()), |mut held| held.flush())?;
        }
        if self.out.is_none() && matches!(self.staging_area, StagingArea::Temporary(_)) {
            io::copy(&mut File::open(self.path())?, self.out()?)?;
        }
        // An append that was reported as stopped would be made again. Other files may be one of several.
        if self.is_append {
            craton_types::interrupt::commit();
        }
        craton_types::interrupt::check();
        let out = self
            .out
            .take()
            .map(BufWriter::into_inner)
            .transpose()
            .map_err(io::IntoInnerError::into_error)?;
        if let Some(Out::Upload(mut upload)) = out {
            return Handle::current()
                .block_on(upload.shutdown())
                .map_err(|cause| self.target.error(cause));
        }
        let (StagingArea::Beside(staging), Location::Local(target)) =
            (&self.staging_area, &self.target)
        else {
            return Ok(());
        };
        if self.path().is_dir() {
            return Ok(crate::local_folder::swap(&self.path(), target)?);
        }
        let files = fs::read_dir(staging.files())?.collect::<io::Result<Vec<_>>>()?;
        for file in &files {
            if let Ok(old) = fs::metadata(target.with_file_name(file.file_name())) {
                // The new data must survive a loss of power before the old is removed.
                File::open(file.path())?.sync_all()?;
                fs::set_permissions(file.path(), old.permissions())?;
            }
        }
        if files.len() == 1 {
            return Ok(fs::rename(self.path(), target)?);
        }
        Ok(staging.commit_parts()?)
    }
}
