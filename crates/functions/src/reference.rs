//! The reference page, generated from the declarations.

use crate::declare::{Function, Section};
use crate::library::SECTIONS;

const INTRODUCTION: &str = "\
# Functions

<!-- Generated from the declarations of the functions. Run `make docs` after changing one. -->

Names match in any letter case. A NULL argument gives NULL. Text or binary in the place of a geometry
is read as WKT or WKB. A `crs` is a constant: an SRID such as `4326`, a code such as `'EPSG:4326'`, or
`ST_SRID(g)`. DataFusion's own functions are available too: `SHOW FUNCTIONS` lists all of them.

A `distance` is a number in the CRS's unit, or text with a unit of its own, such as `'500 m'`, which is
[measured on the ground](coordinate-systems.md#units).

A `cell` is an H3 cell: a `bigint`, or text in hexadecimal.

Aggregates skip NULLs, give NULL for no rows, and take `DISTINCT`, `ORDER BY`, `FILTER` and `OVER`. Those
that have a scalar function's name, such as `ST_Union(g)`, are told from it by their arguments. Every
argument of these aggregates and window functions after the first is a constant.
";

/// The text of `docs/functions.md`.
pub fn markdown() -> String {
    let mut page = INTRODUCTION.to_owned();
    let own = SECTIONS
        .iter()
        .map(|(module, title)| (format!("craton_functions::library::{module}"), *title));
    let mut others: Vec<_> = inventory::iter::<Section>().collect();
    others.sort_by_key(|section| section.title);
    let others = others.into_iter().map(|section| (section.module.to_owned(), section.title));
    for (module, title) in own.chain(others) {
        page += &format!("\n## {title}\n");
        let mut functions: Vec<_> =
            Function::all().filter(|function| function.module == module).collect();
        functions.sort_by_cached_key(|function| (function.names[0], function.syntax("")));
        for forms in functions.chunk_by(|a, b| a.names[0] == b.names[0]) {
            page += &format!("\n### {}\n", forms[0].names[0]);
            page.extend(forms.iter().map(|form| entry(form)));
        }
    }
    page
}

/// The entries of the function that has `name`, in any letter case, as plain text.
pub fn help(name: &str) -> Option<String> {
    let mut forms: Vec<_> = Function::all()
        .filter(|function| function.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
        .collect();
    forms.sort_by_cached_key(|function| function.syntax(""));
    let text: String = forms.into_iter().map(entry).collect();
    let text = text.replace("```sql\n", "").replace("```\n", "").replace('`', "");
    (!text.is_empty()).then(|| text.trim().to_owned())
}

fn entry(function: &Function) -> String {
    let mut text =
        format!("\n`{}`\n\n{}", function.syntax(function.names[0]), function.documentation);
    if function.names.len() > 1 {
        text += &format!(" Also called `{}`.", function.names[1..].join("`, `"));
    }
    text += "\n\n```sql\n";
    text.extend(
        function.examples.iter().map(|(sql, result)| format!("SELECT {sql};  -- {result}\n")),
    );
    text + "```\n"
}

#[cfg(test)]
mod tests {
    use crate::Function;

    #[test]
    fn every_function_is_in_a_section() {
        let page = super::markdown();
        for function in Function::all() {
            assert!(page.contains(&function.syntax(function.names[0])), "{}", function.names[0]);
        }
    }
}
