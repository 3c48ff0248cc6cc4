//! Changing the case of letters, one letter for another.
//!
//! DataFusion follows Unicode's full mappings, by which `ß` becomes `SS`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{ScalarFunctionArgs, ScalarUDF};

use crate::kernel::{Args, Kernel, TEXT, Types, fixed};

pub(super) static KERNELS: [&Kernel; 3] = [
    &Kernel::new("upper(text)", types, |args| recase(args, &string::upper(), |_| true)),
    &Kernel::new("lower(text)", types, |args| recase(args, &string::lower(), |_| false)),
    &Kernel::new("initcap(text)", types, |args| recase(args, &unicode::initcap(), |first| first)),
];

fn types(given: &[DataType]) -> Types {
    fixed(given, &[TEXT], 1, TEXT)
}

/// `is_upper` is told whether a letter is the first of its word.
fn recase(args: &Args, for_ascii: &ScalarUDF, is_upper: fn(bool) -> bool) -> Result<ArrayRef> {
    if args.array(0).as_string_view().is_ascii() {
        let field = Arc::new(Field::new("", TEXT, true));
        let call = ScalarFunctionArgs {
            args: vec![Arc::clone(args.array(0)).into()],
            arg_fields: vec![Arc::clone(&field)],
            number_rows: args.rows,
            return_field: field,
            config_options: Arc::clone(&args.options),
        };
        return for_ascii.invoke_with_args(call)?.into_array(args.rows);
    }
    args.write_texts(|row, out| {
        let Some(text) = args.text(0, row) else { return Ok(false) };
        let mut is_first = true;
        for letter in text.chars() {
            let changed = if is_upper(is_first) {
                Some(letter.to_uppercase())
                    .filter(|upper| upper.len() == 1)
                    .and_then(Iterator::last)
            } else {
                letter.to_lowercase().next()
            };
            out.push(changed.unwrap_or(letter));
            is_first = !letter.is_alphanumeric();
        }
        Ok(true)
    })
}
