//! `tests/python/test_postgis_tables.py` checks every type against PostgreSQL itself.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Decimal128Array, Int32Array, ListArray, RecordBatch, StringViewArray,
};
use datafusion::arrow::datatypes::{Int64Type, i256};
use datafusion::common::Result;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::copy::{HEADER, RowReader, TRAILER, write_rows};
use crate::{WireType, numeric};

fn numeric_words(unscaled: &str, scale: i8, trims_zeros: bool) -> Vec<i16> {
    let mut bytes = Vec::new();
    numeric::write(unscaled, scale, trims_zeros, &mut bytes);
    bytes.as_chunks().0.iter().copied().map(i16::from_be_bytes).collect()
}

#[test]
fn a_numeric_has_digits_in_base_ten_thousand() {
    assert_eq!(numeric_words("12345678", 3, false), [3, 1, 0, 3, 1, 2345, 6780]);
    assert_eq!(numeric_words("-1", 5, false), [1, -2, 0x4000, 5, 1000]);
    assert_eq!(numeric_words("100000000", 0, false), [1, 2, 0, 0, 1]);
    assert_eq!(numeric_words("0", 2, false), [0, 0, 0, 2]);
    assert_eq!(numeric_words("1500", 3, true), [2, 0, 0, 1, 1, 5000]);
}

#[test]
fn a_numeric_is_read_back_unless_it_would_lose_digits() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..2000 {
        let unscaled = random.random::<i128>() % 10_i128.pow(random.random_range(1..=38));
        let scale = random.random_range(1..=38);
        let mut bytes = Vec::new();
        numeric::write(&unscaled.to_string(), scale, random.random(), &mut bytes);
        let digits = unscaled.unsigned_abs().checked_ilog10().map_or(0, |log| log as u8 + 1);
        assert_eq!(numeric::read(&bytes, digits, scale), Some(i256::from_i128(unscaled)));
        assert_eq!(numeric::read(&bytes, 38, scale - 1).is_some(), unscaled % 10 == 0);
        assert!(unscaled == 0 || numeric::read(&bytes, digits - 1, scale).is_none());
    }
}

fn sample() -> (RecordBatch, Vec<u8>) {
    let lists = [Some(vec![Some(1), None]), None, Some(vec![])];
    let decimals = Decimal128Array::from(vec![Some(-125), Some(0), None]);
    let columns: [(&str, ArrayRef); 4] = [
        ("id", Arc::new(Int32Array::from(vec![Some(7), None, Some(-1)]))),
        ("name", Arc::new(StringViewArray::from(vec![Some(""), Some("longer than a view"), None]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))),
        ("price", Arc::new(decimals.with_precision_and_scale(9, 2).unwrap())),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let types: Vec<_> = batch.schema().fields().iter().map(|field| WireType::of(field)).collect();
    let mut stream = HEADER.to_vec();
    write_rows(&batch, &types, &mut stream).unwrap();
    stream.extend(TRAILER);
    (batch, stream)
}

fn read(like: &RecordBatch, stream: &[u8], piece_bytes: usize) -> Result<RecordBatch> {
    let fields = like.schema_ref().fields().iter();
    let mut reader =
        RowReader::new(fields.map(|field| (field.name().clone(), WireType::of(field))));
    stream.chunks(piece_bytes).try_for_each(|piece| reader.push(piece))?;
    reader.check_end()?;
    reader.take_batch()
}

#[test]
fn a_stream_may_be_cut_into_pieces_anywhere() {
    let (batch, stream) = sample();
    for piece_bytes in 1..=stream.len() {
        assert_eq!(read(&batch, &stream, piece_bytes).unwrap(), batch);
    }
}

#[test]
fn a_damaged_stream_is_an_error_or_other_values() {
    let (batch, stream) = sample();
    assert!(read(&batch, &stream[..stream.len() - 3], 9).is_err());
    let mut errors = 0;
    for position in 0..stream.len() {
        for byte in [0, 1, 0x7f, 0x80, 0xff] {
            let mut damaged = stream.clone();
            damaged[position] = byte;
            errors += usize::from(read(&batch, &damaged, 9).is_err());
        }
    }
    assert!(errors > stream.len());
}
