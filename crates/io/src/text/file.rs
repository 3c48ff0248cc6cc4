//! A stored file as UTF-8 text.

use std::ops::Range;
use std::str::Utf8Error;
use std::sync::Arc;

use datafusion::common::{Result, exec_datafusion_err, exec_err};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use super::Layout;
use super::fault::Fault;
use super::pieces::{MAX_RECORD_BYTES, record_too_long};
use crate::options::ReadOptions;

/// The bytes read at a time when a file is read from its start.
const BLOCK_BYTES: u64 = 64 << 10;

const ENCODING_HELP: &str = "name the file's encoding, as in read(..., encoding => 'windows-1252')";

/// A file and its encoding. Positions in it count the bytes of its text as UTF-8, with any
/// byte-order mark, and so equal positions in the file only if [`Self::is_utf8`].
#[derive(Debug)]
pub struct TextFile {
    /// What messages call the file.
    pub name: String,
    pub meta: ObjectMeta,
    store: Arc<dyn ObjectStore>,
    encoding: &'static Encoding,
}

/// The start of a file's text.
pub struct Head<'a> {
    pub file_name: &'a str,
    pub text: &'a str,
    /// The position after the byte-order mark.
    pub start: usize,
    pub is_whole_file: bool,
}

impl TextFile {
    /// A byte-order mark names the encoding. Without one it is `encoding`, or else UTF-8.
    pub async fn open(
        name: String,
        meta: ObjectMeta,
        store: Arc<dyn ObjectStore>,
        encoding: Option<&'static Encoding>,
    ) -> Result<Self> {
        let mut file = Self { name, meta, store, encoding: encoding.unwrap_or(UTF_8) };
        if let Some((marked, _)) = Encoding::for_bom(&file.read(0..3).await?) {
            file.encoding = marked;
        }
        Ok(file)
    }

    pub fn is_utf8(&self) -> bool {
        self.encoding == UTF_8
    }

    /// The length of the text: exact for UTF-8, and otherwise an estimate.
    pub fn text_length(&self) -> u64 {
        self.meta.size / if [UTF_16LE, UTF_16BE].contains(&self.encoding) { 2 } else { 1 }
    }

    /// The stored bytes in `range`, as far as the file goes.
    pub async fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let range = range.start..range.end.min(self.meta.size);
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let options = GetOptions::new().with_range(Some(range));
        let options = options.with_if_match(self.meta.e_tag.clone());
        let read = async { self.store.get_opts(&self.meta.location, options).await?.bytes().await };
        match read.await {
            Ok(bytes) => Ok(bytes.into()),
            Err(object_store::Error::Precondition { .. }) => {
                exec_err!("{} has changed since the query or view was planned", self.name)
            }
            Err(error) => exec_err!("cannot read {}: {error}", self.name),
        }
    }

    /// A reader of the text from its start.
    pub fn reader(&self) -> TextReader {
        let decoder = (!self.is_utf8()).then(|| self.encoding.new_decoder_without_bom_handling());
        TextReader { decoder, consumed: 0, is_done: false }
    }

    /// Reads as long a head as it takes to find the layout.
    pub async fn detect<L: Layout>(&self, options: &ReadOptions) -> Result<L> {
        let (mut reader, mut bytes) = (self.reader(), Vec::new());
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
                Err(fault) => {
                    let mut lines = LineCount::default();
                    lines.add(&bytes[..fault.position()]);
                    return Err(fault.into_error(&format!("{} line {}", self.name, lines.line())));
                }
            }
        }
    }

    fn head<'a>(&'a self, bytes: &'a [u8], is_whole_file: bool) -> Result<Head<'a>, Fault> {
        if bytes.iter().take(4).any(|&byte| byte == 0) {
            let help = "if it is UTF-16, use read(..., encoding => 'utf-16le') or 'utf-16be'";
            return Err(Fault::new("the file is not UTF-8 text").help(help));
        }
        let text = match str::from_utf8(bytes) {
            Err(error) if error.error_len().is_none() && !is_whole_file => {
                str::from_utf8(&bytes[..error.valid_up_to()])
            }
            checked => checked,
        };
        let text = text.map_err(not_utf8)?;
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        Ok(Head { file_name: &self.name, text, start, is_whole_file })
    }
}

pub fn not_utf8(error: Utf8Error) -> Fault {
    Fault::new("the text is not valid UTF-8").at(error.valid_up_to()).help(ENCODING_HELP)
}

/// Reads a file in order, turning other encodings into UTF-8.
pub struct TextReader {
    decoder: Option<Decoder>,
    consumed: u64,
    is_done: bool,
}

impl TextReader {
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Appends to `text` until it has at least `length` bytes or the file ends.
    pub async fn fill(&mut self, file: &TextFile, text: &mut Vec<u8>, length: usize) -> Result<()> {
        while text.len() < length && !self.is_done {
            let start = self.consumed;
            self.consumed += BLOCK_BYTES.max((length - text.len()) as u64);
            self.is_done = self.consumed >= file.meta.size;
            let block = file.read(start..self.consumed).await?;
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
                let (byte, encoding) = (start + read as u64, file.encoding.name());
                return Err(exec_datafusion_err!(
                    "{} byte {byte}: the text is not valid {encoding}\nhelp: {ENCODING_HELP}",
                    file.name
                ));
            }
        }
        Ok(())
    }
}

/// Counts lines, which end in a line feed or, in a file without any, in a carriage return.
#[derive(Default)]
pub struct LineCount {
    feeds: usize,
    returns: usize,
}

impl LineCount {
    pub fn add(&mut self, text: &[u8]) {
        self.feeds += memchr::memchr_iter(b'\n', text).count();
        self.returns += memchr::memchr_iter(b'\r', text).count();
    }

    /// The number of the line on which the text so far ends.
    pub fn line(&self) -> usize {
        1 + if self.feeds > 0 { self.feeds } else { self.returns }
    }
}
