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
use tokio::runtime::{Handle, Runtime};

use crate::Failure;
use crate::console::{self, Console};
use crate::signals::Stop;
use crate::sql::{Format, read_script};

const HISTORY_FILE: &str = ".craton_history";
const HISTORY_ENTRIES: usize = 2000;
/// At a terminal a result stops after this many rows, until `.rows` says otherwise.
const DEFAULT_ROWS: usize = 100;
/// After Ctrl-C, the prompt waits this long for the statement to stop printing and clear up.
const GRACE: Duration = Duration::from_millis(500);
const MAX_SCRIPT_DEPTH: usize = 16;

/// How results are shown.
#[derive(Clone, Copy)]
struct Display {
    format: Format,
    max_rows: usize,
    shows_time: bool,
}

struct Shell {
    session: Session,
    console: Console,
    display: Display,
    engine: Handle,
    /// Waits for Ctrl-C on the shell's own thread, since all the engine's may be busy.
    watch: Runtime,
    has_quit: bool,
}

/// Reads statements from the terminal, or runs standard input as a script.
pub async fn run(session: Session, console: Console) -> Result<(), Failure> {
    let engine = Handle::current();
    let (sender, outcome) = tokio::sync::oneshot::channel();
    let converse = move || {
        let watch = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let is_terminal = io::stdin().is_terminal();
        let max_rows = if is_terminal { DEFAULT_ROWS } else { usize::MAX };
        let display = Display { format: Format::Table, max_rows, shows_time: is_terminal };
        let mut shell = Shell {
            session,
            console,
            display,
            engine,
            watch: watch.map_err(other)?,
            has_quit: false,
        };
        if is_terminal { shell.converse().map_err(other) } else { shell.run_file("-".as_ref(), 0) }
    };
    std::thread::spawn(move || sender.send(converse()));
    outcome.await.map_err(|_| other("internal error: the shell stopped unexpectedly"))?
}

fn other(cause: impl ToString) -> Failure {
    Failure::Other(cause.to_string())
}

fn print(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}

impl Shell {
    fn converse(&mut self) -> Result<(), ReadlineError> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?;
        let config = config.history_ignore_space(true).completion_type(CompletionType::List);
        let mut editor: Editor<SqlHelper, FileHistory> = Editor::with_config(config.build())?;
        editor.set_helper(Some(SqlHelper::new(self.session.clone())));
        // A history that cannot be kept is no reason to stop.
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
            self.run_script(&entry, 0).unwrap_or_else(|failure| failure.report());
        }
        Ok(())
    }

    fn run_file(&mut self, path: &Path, depth: usize) -> Result<(), Failure> {
        if depth == MAX_SCRIPT_DEPTH {
            return Err(other(format!("{}: scripts read each other too deeply", path.display())));
        }
        self.run_script(&read_script(path)?, depth + 1)
    }

    /// Runs SQL, and the commands that have lines of their own between its statements.
    fn run_script(&mut self, script: &str, depth: usize) -> Result<(), Failure> {
        let mut sql = String::new();
        for line in script.split_inclusive('\n') {
            if !(editing::is_command(line) && is_complete(&sql)) {
                sql += line;
                continue;
            }
            self.run_sql(std::mem::take(&mut sql))?;
            self.obey(line.trim().trim_end_matches(';'), depth)?;
            if self.has_quit {
                break;
            }
        }
        self.run_sql(sql)
    }

    fn obey(&mut self, line: &str, depth: usize) -> Result<(), Failure> {
        let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let name = command.trim_start_matches(['.', '\\']);
        let argument = argument.trim();
        let usage = |usage: &str| other(format!("expected {command} {usage}"));
        match (name, argument) {
            ("quit" | "exit" | "q", _) => self.has_quit = true,
            ("help" | "h" | "?", "") => print(help::OVERVIEW),
            ("help" | "h", name) => print(&help::function(&self.session, name).map_err(other)?),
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
            _ => return Err(other(format!("there is no command {line}\nhelp: .help lists them"))),
        }
        Ok(())
    }

    /// Runs statements until one fails or Ctrl-C stops it.
    fn run_sql(&self, sql: String) -> Result<(), Failure> {
        let session = self.session.clone();
        let mut console = self.console.fork();
        let display = self.display;
        self.watch.block_on(async {
            let mut task = self.engine.spawn(async move {
                for statement in Statement::parse_all(&sql)? {
                    show(statement, &session, &mut console, display).await?;
                }
                Ok(())
            });
            tokio::select! {
                outcome = &mut task => outcome.unwrap_or_else(|cause| Err(other(format!("internal error: {cause}")))),
                Ok(()) = tokio::signal::ctrl_c() => {
                    task.abort();
                    let _ = tokio::time::timeout(GRACE, task).await;
                    Err(Failure::Stopped(Stop::Interrupted))
                }
            }
        })
    }
}

async fn show(
    statement: Statement,
    session: &Session,
    console: &mut Console,
    display: Display,
) -> Result<(), Failure> {
    let start = Instant::now();
    console.show_progress("");
    let mut rows = session.execute(statement).await?.stream_for_display(display.max_rows).await?;
    console.clear_progress();
    if !rows.schema().fields().is_empty() {
        let warnings = QueryContext::of(&session.datafusion().copied_config()).warnings();
        let mut writer =
            TextWriter::new(io::stdout(), display.format.for_stdout(), rows.schema(), warnings)?;
        let mut room = display.max_rows;
        let mut is_cut = false;
        while !is_cut && let Some(batch) = rows.try_next().await? {
            let shown = batch.num_rows().min(room);
            (room, is_cut) = (room - shown, shown < batch.num_rows());
            writer.write(&batch.slice(0, shown))?;
            // A task can be stopped only where it waits.
            tokio::task::yield_now().await;
        }
        writer.finish()?;
        if is_cut {
            console::say(
                "note",
                &format!(
                    "only the first {} rows are shown; .rows all shows every one",
                    display.max_rows
                ),
            );
        }
    }
    console.warn();
    if display.shows_time {
        console::say_time(start);
    }
    Ok(())
}
