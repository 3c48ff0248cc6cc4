//! Named windows, which are written out in each call that uses them.

use craton_dialect::syntax::normalized;
use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType,
};

type Windows = [(String, WindowSpec)];

/// The windows of a `WINDOW` clause, each with what it takes from an earlier one.
pub(super) fn definitions(clause: Vec<NamedWindowDefinition>) -> Result<Vec<(String, WindowSpec)>> {
    let mut windows: Vec<(String, WindowSpec)> = Vec::new();
    for NamedWindowDefinition(name, definition) in clause {
        let mut window = match definition {
            NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other),
            NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec),
        };
        let name = normalized(&name);
        if windows.iter().any(|(known, _)| *known == name) {
            return plan_err!("the window {name} is defined twice");
        }
        write_out(&mut window, &windows)?;
        if let WindowType::WindowSpec(spec) = window {
            windows.push((name, spec));
        }
    }
    Ok(windows)
}

/// Makes a window that names another into one that stands alone.
pub(super) fn write_out(window: &mut WindowType, windows: &Windows) -> Result<()> {
    let spec = match window {
        WindowType::NamedWindow(name) => {
            *window = WindowType::WindowSpec(find(name, windows)?.clone());
            return Ok(());
        }
        WindowType::WindowSpec(spec) => spec,
    };
    let Some(name) = spec.window_name.take() else { return Ok(()) };
    let base = find(&name, windows)?;
    if !spec.partition_by.is_empty() || !(spec.order_by.is_empty() || base.order_by.is_empty()) {
        return plan_err!("a window that is built on {name} cannot change its partitions or order");
    }
    spec.partition_by.clone_from(&base.partition_by);
    spec.order_by.extend(base.order_by.iter().cloned());
    spec.window_frame = spec.window_frame.take().or_else(|| base.window_frame.clone());
    Ok(())
}

fn find<'a>(name: &Ident, windows: &'a Windows) -> Result<&'a WindowSpec> {
    match windows.iter().find(|(known, _)| *known == normalized(name)) {
        Some((_, spec)) => Ok(spec),
        None => plan_err!("there is no window {name}"),
    }
}
