//! Padding a text to a length. DataFusion's functions reserve memory for a length before checking it.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use crate::kernel::{Args, INTEGER, Kernel, TEXT, Types, fixed};

/// The most characters that PostgreSQL pads to.
const MAX_LENGTH: i64 = 1 << 28;

pub(super) static KERNELS: [&Kernel; 2] = [
    &Kernel::new("lpad(text, length [, fill])", types, |args| pad(args, true)),
    &Kernel::new("rpad(text, length [, fill])", types, |args| pad(args, false)),
];

fn types(given: &[DataType]) -> Types {
    fixed(given, &[TEXT, INTEGER, TEXT], 2, TEXT)
}

fn pad(args: &Args, is_on_left: bool) -> Result<ArrayRef> {
    args.write_texts(|row, out| {
        if args.has_null(row) {
            return Ok(false);
        }
        let text = args.text(0, row).unwrap_or_default();
        let length = match args.integer(1, row).unwrap_or_default() {
            length @ MAX_LENGTH.. => {
                return exec_err!("a text cannot be padded to {length} characters");
            }
            length => length.max(0) as usize,
        };
        let Some(missing) = length.checked_sub(text.chars().count()) else {
            out.extend(text.chars().take(length));
            return Ok(true);
        };
        let (before, after) = if is_on_left { ("", text) } else { (text, "") };
        out.push_str(before);
        out.extend(args.text(2, row).unwrap_or(" ").chars().cycle().take(missing));
        out.push_str(after);
        Ok(true)
    })
}
