//! Validation that `orc-rust` omits, where a damaged file would exhaust the stack or the memory.
//! Those aborts end the process, so they cannot be caught as its panics are.

use bytes::{Buf, Bytes};
use orc_prost::Message;
use orc_prost::encoding::decode_varint;
use orc_rust::compression::Compression;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{Footer, PostScript, StripeFooter, Type, stream};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::read_metadata;
use orc_rust::stripe::StripeMetadata;

use super::Cause;
use super::floats::{decompress, stream_ranges};

/// A block's header has 23 bits for its length.
const MAX_BLOCK_BYTES: u64 = 1 << 23;
const MAX_NESTING: usize = 64;
/// No list that a batch can hold is longer.
const MAX_LENGTH: u64 = i32::MAX as u64;

/// Checks the file's tail, and that its types form a tree. Gives the kind of each column, indexed
/// by ORC's column id.
pub(super) fn tail(input: &impl ChunkReader) -> Result<Vec<Kind>, Cause> {
    let before = |end: u64, length: u64| -> Result<Bytes, Cause> {
        Ok(input
            .get_bytes(end.checked_sub(length).ok_or("its footer is longer than it is")?, length)?)
    };
    let mut last = before(input.len(), input.len().min(256))?;
    if !last.windows(3).any(|word| word == b"ORC") {
        return Err("it does not end in ORC".into());
    }
    let length = usize::from(last.split_off(last.len() - 1)[0]);
    let postscript = PostScript::decode(last.slice(last.len().saturating_sub(length)..))?;
    if postscript.compression_block_size() > MAX_BLOCK_BYTES {
        return Err("its blocks are too large".into());
    }
    let footer = before(input.len().saturating_sub(length as u64 + 1), postscript.footer_length())?;
    let footer = Footer::decode(decompress(footer, compression(postscript)?)?)?;
    let rows =
        footer.stripes.iter().try_fold(0_u64, |rows, it| rows.checked_add(it.number_of_rows()));
    if rows != Some(footer.number_of_rows()) {
        return Err("its stripes have another number of rows than it states".into());
    }
    // Columns are numbered in pre-order, so each has one parent, which comes before it.
    let mut depths = vec![0; footer.types.len()];
    for (parent, own) in footer.types.iter().enumerate() {
        let depth = depths[parent] + 1;
        for child in own.subtypes.iter().map(|child| *child as usize) {
            if child <= parent || depths.get(child) != Some(&0) || depth > MAX_NESTING {
                return Err("its types do not form a tree".into());
            }
            depths[child] = depth;
        }
    }
    Ok(footer.types.iter().map(Type::kind).collect())
}

/// The library makes a [`Compression`] only by reading a whole file, so this builds one with no
/// columns.
fn compression(mut postscript: PostScript) -> Result<Option<Compression>, Cause> {
    let root = Type { kind: Some(Kind::Struct.into()), ..Default::default() };
    let mut file = Footer { types: vec![root], ..Default::default() }.encode_to_vec();
    if postscript.compression.is_some_and(|kind| kind != 0) {
        file = super::stored_block(&file);
    }
    postscript.footer_length = Some(file.len() as u64);
    postscript.metadata_length = Some(0);
    file.extend(postscript.encode_to_vec());
    file.push(postscript.encoded_len().try_into()?);
    Ok(read_metadata(&mut Bytes::from(file))?.compression())
}

/// Checks the sizes of the dictionaries, lists and maps among the columns that are `wanted`.
pub(super) fn stripe(
    input: &impl ChunkReader,
    (stripe, footer): (&StripeMetadata, &StripeFooter),
    compression: Option<Compression>,
    kinds: &[Kind],
    wanted: impl Fn(usize) -> bool,
) -> Result<(), Cause> {
    // Each entry of a dictionary has a length, and a run of 512 lengths takes at least four bytes.
    let most_entries = stripe.data_length().saturating_mul(128 * 1024);
    if footer
        .columns
        .iter()
        .any(|column| u64::from(column.dictionary_size()) > most_entries.min(MAX_LENGTH))
    {
        return Err("a dictionary is larger than its stripe".into());
    }
    for (stream, range) in stream_ranges(stripe, footer) {
        let column = stream.column() as usize;
        let is_list = matches!(kinds.get(column), Some(Kind::List | Kind::Map));
        if !(is_list && stream.kind() == stream::Kind::Length && wanted(column)) {
            continue;
        }
        let mut runs =
            decompress(input.get_bytes(range.start, range.end - range.start)?, compression)?;
        let encoding = footer.columns.get(column).ok_or("a column has no encoding")?.kind();
        let is_first_version = matches!(encoding, Encoding::Direct | Encoding::Dictionary);
        while runs.has_remaining() {
            let most =
                if is_first_version { skip_run_v1(&mut runs) } else { skip_run_v2(&mut runs) };
            most.filter(|most| *most <= MAX_LENGTH)
                .ok_or("the lengths of its lists are damaged")?;
        }
    }
    Ok(())
}

/// Skips a run of integers in RLE version 1, and gives roughly the greatest value in it.
fn skip_run_v1(runs: &mut Bytes) -> Option<u64> {
    let header = runs.try_get_i8().ok()?;
    if header >= 0 {
        runs.try_get_i8().ok()?;
        return decode_varint(runs).ok();
    }
    (0..header.unsigned_abs()).try_fold(0, |most, _| Some(decode_varint(runs).ok()?.max(most)))
}

/// Skips a run in RLE version 2, and gives a low estimate of its greatest value, since writers
/// round bit widths up.
fn skip_run_v2(runs: &mut Bytes) -> Option<u64> {
    let width_of = |code: u8| match code & 0x1f {
        code @ 0..24 => usize::from(code) + 1,
        code => [26, 28, 30, 32, 40, 48, 56, 64][usize::from(code) - 24],
    };
    let least_of = |bits: usize| 1_u64 << (bits.clamp(2, 64) - 2);
    let skip = |runs: &mut Bytes, bits: usize| {
        (bits.div_ceil(8) <= runs.len()).then(|| runs.advance(bits.div_ceil(8)))
    };
    let header = runs.try_get_u8().ok()?;
    if header >> 6 == 0 {
        // A short repeat.
        return runs.try_get_uint(usize::from(header >> 3) + 1).ok();
    }
    let width = width_of(header >> 1);
    let count = (usize::from(header & 1) << 8 | usize::from(runs.try_get_u8().ok()?)) + 1;
    match header >> 6 {
        // Direct.
        1 => skip(runs, count * width).map(|()| least_of(width)),
        // Patched base.
        2 => {
            let [sizes, patches] = runs.try_get_u16().ok()?.to_be_bytes();
            let base_bits = 8 * (usize::from(sizes >> 5) + 1);
            let entry_bits = width_of(sizes) + usize::from(patches >> 5) + 1;
            let entry_bits = (0..32).map(width_of).find(|bits| *bits >= entry_bits)?;
            skip(runs, base_bits)?;
            skip(runs, count * width)?;
            skip(runs, usize::from(patches & 0x1f) * entry_bits)?;
            Some(least_of(base_bits.max(width + width_of(sizes))))
        }
        // Deltas, which are all the same if the width's code is zero.
        _ => {
            let base = decode_varint(runs).ok()?;
            let step = decode_varint(runs).ok()? / 2;
            if header >> 1 & 0x1f != 0 {
                skip(runs, count.saturating_sub(2) * width)?;
            }
            Some(base.max(step).max(least_of(width)))
        }
    }
}
