//! `craton` alone: a SQL shell.

mod editing;
mod help;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use craton::{Session, Statement};
use craton_formats::TextWriter;
use craton_types::QueryContext;
use editing::{SqlHelper, is_complete};
use futures::TryStreamExt;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use tokio::runtime::Runtime;

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::signals::StopSignal;
use crate::sql::{Format, read_script};

const HISTORY_FILE: &str = ".craton_history";
const HISTORY_ENTRIES: usize = 2000;
/// At a terminal a result stops after this many rows, until `.rows` says otherwise.
const DEFAULT_ROWS: usize = 100;
/// After Ctrl-C, the prompt waits this long for the statement to stop printing and clear up.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_SCRIPT_DEPTH: usize = 16;

/// How results are shown.
#[derive(Clone, Copy)]
struct DisplayOptions {
    format: Format,
    max_rows: usize,
    shows_time: bool,
}

struct Shell {
    session: Session,
    console: Console,
    display: DisplayOptions,
    /// Waits for Ctrl-C on the shell's own thread, since the engine's threads may all be busy.
    signal_runtime: Runtime,
    has_quit: bool,
}

/// Reads statements from the terminal, or runs standard input as a script.
pub async fn run(session: Session, console: Console) -> Result<(), CommandError> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let run_shell = move || {
        let signal_runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let is_terminal = io::stdin().is_terminal();
        let max_rows = if is_terminal { DEFAULT_ROWS } else { usize::MAX };
        let display = DisplayOptions { format: Format::Table, max_rows, shows_time: is_terminal };
        let mut shell = Shell {
            session,
            console,
            display,
            signal_runtime: signal_runtime.map_err(CommandError::other)?,
            has_quit: false,
        };
        if is_terminal {
            shell.run_interactively().map_err(CommandError::other)
        } else {
            shell.run_file("-".as_ref(), 0)
        }
    };
    std::thread::spawn(move || sender.send(run_shell()));
    outcome
        .await
        .map_err(|_| CommandError::other("internal error: the shell stopped unexpectedly"))?
}

fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

impl Shell {
    fn run_interactively(&mut self) -> Result<(), ReadlineError> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?;
        let config = config.history_ignore_space(true).completion_type(CompletionType::List);
        let mut editor: Editor<SqlHelper, FileHistory> = Editor::with_config(config.build())?;
        editor.set_helper(Some(SqlHelper::new(self.session.clone())));
        // The shell works without a history, so errors in reading or writing it are ignored.
        let history: Option<PathBuf> = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
        let _ = history.as_ref().map(|path| editor.load_history(path));
        let version = env!("CARGO_PKG_VERSION");
        print(&format!("Craton {version}. End a statement with a semicolon, or type .help."));
        while !self.has_quit {
            let entry = match editor.readline("craton> ") {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => break,
                entry => entry?,
            };
            if editor.add_history_entry(entry.trim_end())? {
                let _ = history.as_ref().map(|path| editor.append_history(path));
            }
            self.run_script(&entry, 0).unwrap_or_else(console::print_error);
        }
        Ok(())
    }

    fn run_file(&mut self, path: &Path, depth: usize) -> Result<(), CommandError> {
        if depth == MAX_SCRIPT_DEPTH {
            return Err(CommandError::other(format!(
                "{}: scripts read each other too deeply",
                path.display()
            )));
        }
        self.run_script(&read_script(path)?, depth + 1)
    }

    /// Runs SQL, and the commands that have lines of their own between its statements.
    fn run_script(&mut self, script: &str, depth: usize) -> Result<(), CommandError> {
        let mut sql = String::new();
        for line in script.split_inclusive('\n') {
            if !(editing::is_command(line) && is_complete(&sql)) {
                sql += line;
                continue;
            }
            self.run_sql(std::mem::take(&mut sql))?;
            self.run_command(line.trim().trim_end_matches(';'), depth)?;
            if self.has_quit {
                break;
            }
        }
        self.run_sql(sql)
    }

    fn run_command(&mut self, line: &str, depth: usize) -> Result<(), CommandError> {
        let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let name = command.trim_start_matches(['.', '\\']);
        let argument = argument.trim();
        let usage = |usage: &str| CommandError::other(format!("expected {command} {usage}"));
        match (name, argument) {
            ("quit" | "exit" | "q", _) => self.has_quit = true,
            ("help" | "h" | "?", "") => print(help::OVERVIEW),
            ("help" | "h", name) => {
                print(&help::function(&self.session, name).map_err(CommandError::other)?)
            }
            ("functions" | "df", part) => print(&help::function_list(&self.session, part)),
            ("tables" | "d" | "dt", "") => self.run_sql(help::TABLES_QUERY.to_owned())?,
            ("describe", "") => return Err(usage("TABLE")),
            ("describe" | "d", table) => self.run_sql(format!("DESCRIBE {table}"))?,
            ("read" | "i", "") => return Err(usage("FILE")),
            ("read" | "i", path) => self.run_file(path.trim_matches('\'').as_ref(), depth)?,
            ("timing", "") => self.display.shows_time ^= true,
            ("timing", "on" | "off") => self.display.shows_time = argument == "on",
            ("timing", _) => return Err(usage("on|off")),
            ("rows", "all") => self.display.max_rows = usize::MAX,
            ("rows", rows) => self.display.max_rows = rows.parse().map_err(|_| usage("N|all"))?,
            ("format", format) => {
                let format = Format::from_str(format, true);
                self.display.format = format.map_err(|_| usage("table|csv|json|jsonl|geojson"))?;
            }
            _ => {
                return Err(CommandError::other(format!(
                    "there is no command {line}\nhelp: .help lists them"
                )));
            }
        }
        Ok(())
    }

    /// Runs statements until one fails or Ctrl-C stops it.
    fn run_sql(&self, sql: String) -> Result<(), CommandError> {
        let session = self.session.clone();
        let mut console = self.console.fork();
        let display = self.display;
        self.signal_runtime.block_on(async {
            let (running, ended) = tokio::sync::oneshot::channel::<()>();
            // On the session's own threads, a busy query could keep this task from being dropped.
            let task = craton_types::network::spawn(async move {
                let _running = running;
                for statement in Statement::parse_all(&sql)? {
                    show(statement, &session, &mut console, display).await?;
                }
                Ok(())
            });
            let mut task = task.map_err(craton::Error::from)?;
            tokio::select! {
                outcome = &mut task => outcome.map_err(craton::Error::from)?,
                Ok(()) = tokio::signal::ctrl_c() => {
                    drop(task);
                    let _ = tokio::time::timeout(CANCEL_TIMEOUT, ended).await;
                    Err(CommandError::Stopped(StopSignal::Interrupted))
                }
            }
        })
    }
}

async fn show(
    statement: Statement,
    session: &Session,
    console: &mut Console,
    display: DisplayOptions,
) -> Result<(), CommandError> {
    let start = Instant::now();
    console.show_progress("");
    let is_silent = statement.writes_standard_output();
    let mut rows = session.execute(statement).await?.stream_for_display(display.max_rows).await?;
    console.clear_progress();
    if !rows.schema().fields().is_empty() && !is_silent {
        let warnings = QueryContext::of(&session.datafusion().copied_config()).warnings();
        let mut writer =
            TextWriter::new(io::stdout(), display.format.for_stdout(), rows.schema(), warnings)?;
        let mut rows_left = display.max_rows;
        let mut is_truncated = false;
        while !is_truncated && let Some(batch) = rows.try_next().await? {
            let shown = batch.num_rows().min(rows_left);
            rows_left -= shown;
            is_truncated = shown < batch.num_rows();
            writer.write(&batch.slice(0, shown))?;
            // Ctrl-C aborts this task, which takes effect only at an `await` that yields.
            tokio::task::yield_now().await;
        }
        writer.finish()?;
        if is_truncated {
            console::print_message(
                "note",
                format_args!(
                    "only the first {} rows are shown; .rows all shows every one",
                    display.max_rows
                ),
            );
        }
    }
    console.print_warnings();
    if display.shows_time {
        console::print_elapsed(start);
    }
    Ok(())
}
