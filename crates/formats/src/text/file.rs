//! A stored file as UTF-8 text.

use std::io::Read;
use std::str::Utf8Error;
use std::sync::Arc;

use craton_storage::{BlockingFile, FileCompression, Format, StoredFile, run_blocking};
use datafusion::common::{Result, exec_datafusion_err};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Layout;
use super::chunks::{MAX_RECORD_BYTES, record_too_long};
use crate::error::ParseError;
use crate::options::ReadOptions;

/// The bytes read at a time when a file is read from its start.
const BLOCK_BYTES: u64 = 64 << 10;

const ENCODING_HELP: &str = "name the file's encoding, as in read(..., encoding => 'windows-1252')";

/// About how many times longer text is than its compressed form.
const USUAL_COMPRESSION_RATIO: u64 = 4;

/// A file and its encoding. Positions count the bytes of its text as UTF-8, including any
/// byte-order mark. They equal offsets in the stored file only if [`Self::is_plain`].
#[derive(Debug, Clone)]
pub struct TextFile {
    pub stored: Arc<StoredFile>,
    format: Format,
    compression: Option<FileCompression>,
    encoding: &'static Encoding,
}

/// The start of a file's text.
pub struct Head<'a> {
    pub format: Format,
    pub text: &'a str,
    /// The position after the byte-order mark.
    pub start: usize,
    pub is_whole_file: bool,
}

impl TextFile {
    /// Detects the compression and the encoding. A byte-order mark takes precedence over
    /// `encoding`, and the default is UTF-8.
    pub async fn open(
        stored: Arc<StoredFile>,
        format: Format,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        // Servers compress and decompress files without renaming them, so only the magic bytes can
        // tell.
        let mut start = stored.read(0..4).await?;
        let compression = match start[..] {
            [0x1f, 0x8b, ..] => Some(FileCompression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
                Some(FileCompression::Zstd)
            }
            _ => None,
        };
        let mut file = Self { stored, format, compression, encoding: UTF_8 };
        if compression.is_some() {
            start = file.reader().next_block(&file, 4).await?;
        }
        file.encoding =
            Encoding::for_bom(&start).map(|(marked, _)| marked).or(encoding).unwrap_or(UTF_8);
        Ok(file)
    }

    /// Whether the file is uncompressed UTF-8, and so can be read from any position.
    pub fn is_plain(&self) -> bool {
        self.encoding == UTF_8 && self.compression.is_none()
    }

    /// The length of the text: exact if the file is plain, and otherwise an estimate.
    pub fn text_length(&self) -> u64 {
        let unpacked = self.stored.size * self.compression.map_or(1, |_| USUAL_COMPRESSION_RATIO);
        unpacked / if [UTF_16LE, UTF_16BE].contains(&self.encoding) { 2 } else { 1 }
    }

    /// The number of the line that follows `lines`, or in a sheet that of the row.
    pub fn line(&self, lines: LineCount) -> usize {
        let by_returns = lines.feeds == 0 || self.format == Format::Spreadsheet;
        1 + if by_returns { lines.returns } else { lines.feeds }
    }

    /// The location for an error message, such as `shops.csv line 74`.
    pub fn line_label(&self, lines: LineCount) -> String {
        let unit = if self.format == Format::Spreadsheet { "row" } else { "line" };
        format!("{} {unit} {}", self.stored.name, self.line(lines))
    }

    /// A reader of the text from its start.
    pub fn reader(&self) -> TextReader {
        let decoder =
            (self.encoding != UTF_8).then(|| self.encoding.new_decoder_without_bom_handling());
        TextReader { decompressor: None, decoder, consumed: 0, is_done: false }
    }

    /// Detects the layout, reading more of the file's start until there is enough.
    pub async fn detect<L: Layout>(&self, options: &ReadOptions) -> Result<L> {
        let mut reader = self.reader();
        let mut bytes = Vec::new();
        loop {
            let wanted = 2 * bytes.len() + 1;
            reader.fill(self, &mut bytes, wanted).await?;
            let detected = self.head(&bytes, reader.is_done()).and_then(|head| {
                match L::detect(&head, options)? {
                    None if head.is_whole_file || bytes.len() > MAX_RECORD_BYTES => {
                        Err(record_too_long())
                    }
                    layout => Ok(layout),
                }
            });
            match detected {
                Ok(Some(layout)) => return Ok(layout),
                Ok(None) => {}
                Err(error) => {
                    let mut lines = LineCount::default();
                    lines.add(&bytes[..error.position()]);
                    return Err(error.into_error(&self.line_label(lines)));
                }
            }
        }
    }

    fn head<'a>(&'a self, bytes: &'a [u8], is_whole_file: bool) -> Result<Head<'a>, ParseError> {
        if bytes.iter().take(4).any(|&byte| byte == 0) {
            let help = "if it is UTF-16, use read(..., encoding => 'utf-16le') or 'utf-16be'";
            return Err(ParseError::new("the file is not UTF-8 text").help(help));
        }
        let text = match str::from_utf8(bytes) {
            Err(error) if error.error_len().is_none() && !is_whole_file => {
                str::from_utf8(&bytes[..error.valid_up_to()])
            }
            checked => checked,
        };
        let text = text.map_err(not_utf8)?;
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        Ok(Head { format: self.format, text, start, is_whole_file })
    }
}

pub fn not_utf8(error: Utf8Error) -> ParseError {
    ParseError::new("the text is not valid UTF-8").at(error.valid_up_to()).help(ENCODING_HELP)
}

/// Reads a file sequentially, decompressing it and converting other encodings to UTF-8.
pub struct TextReader {
    decompressor: Option<Box<dyn Read + Send>>,
    decoder: Option<Decoder>,
    consumed: u64,
    is_done: bool,
}

impl TextReader {
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// The next `length` bytes before decoding, or all that are left.
    async fn next_block(&mut self, file: &TextFile, length: u64) -> Result<Vec<u8>> {
        let start = self.consumed;
        self.consumed += length;
        let Some(compression) = file.compression else {
            self.is_done = self.consumed >= file.stored.size;
            return file.stored.read(start..self.consumed).await;
        };
        let decompressor = self.decompressor.take();
        let stored = Arc::clone(&file.stored);
        let (decompressor, block) = run_blocking(move || {
            let open = || BlockingFile::open(&stored).map(BlockingFile::buffered);
            let mut decompressor: Box<dyn Read + Send> = match (decompressor, compression) {
                (Some(decompressor), _) => decompressor,
                (None, FileCompression::Gzip) => {
                    Box::new(flate2::bufread::MultiGzDecoder::new(open()?))
                }
                (None, FileCompression::Zstd) => Box::new(zstd::Decoder::with_buffer(open()?)?),
            };
            let mut block = Vec::with_capacity(length as usize);
            match decompressor.by_ref().take(length).read_to_end(&mut block) {
                Ok(_) => Ok((decompressor, block)),
                Err(cause) => Err(stored.error(format!("it is cut off or damaged ({cause})"))),
            }
        })
        .await?;
        self.decompressor = Some(decompressor);
        self.is_done = (block.len() as u64) < length;
        Ok(block)
    }

    /// Appends to `text` until it has at least `length` bytes or the file ends.
    pub async fn fill(&mut self, file: &TextFile, text: &mut Vec<u8>, length: usize) -> Result<()> {
        while text.len() < length && !self.is_done {
            let start = self.consumed;
            let block =
                self.next_block(file, BLOCK_BYTES.max((length - text.len()) as u64)).await?;
            let Some(decoder) = &mut self.decoder else {
                text.extend_from_slice(&block);
                continue;
            };
            let filled = text.len();
            let room = decoder.max_utf8_buffer_length_without_replacement(block.len());
            text.resize(filled + room.unwrap_or(0), 0);
            let (outcome, read, written) = decoder.decode_to_utf8_without_replacement(
                &block,
                &mut text[filled..],
                self.is_done,
            );
            text.truncate(filled + written);
            if outcome != DecoderResult::InputEmpty {
                let byte = start + read as u64;
                let encoding = file.encoding.name();
                return Err(exec_datafusion_err!(
                    "{} byte {byte}: the text is not valid {encoding}\nhelp: {ENCODING_HELP}",
                    file.stored.name
                ));
            }
        }
        Ok(())
    }
}

/// Counts lines, which end in a line feed or, in a file without any, in a carriage return.
#[derive(Default, Clone, Copy)]
pub struct LineCount {
    feeds: usize,
    returns: usize,
}

impl LineCount {
    pub fn add(&mut self, text: &[u8]) {
        self.feeds += memchr::memchr_iter(b'\n', text).count();
        self.returns += memchr::memchr_iter(b'\r', text).count();
    }

    pub fn merge(&mut self, other: Self) {
        self.feeds += other.feeds;
        self.returns += other.returns;
    }
}
