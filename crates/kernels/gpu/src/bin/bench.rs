//! Times the GPU's point-in-polygon kernel beside the CPU path. It needs no files and no GDAL.

use std::error::Error;
use std::f64::consts::TAU;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::BinaryViewArray;
use clap::Parser;
use craton_geometry::{Coord, Dimensions, Predicate, Wkb};
use craton_gpu::{Gpu, ResidentIndex, Stages, SubmissionQueue};
use craton_index::{GeometryIndex, Matcher, Pairs, Probes, ThreadPool, Tuning};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// As the engine's scans give them.
const BATCH_ROWS: usize = 8192;
/// More than a CPU's caches hold. A longer run goes round them again.
const MAX_BATCHES: usize = 1024;
/// Polygons along each side of the square that the points fill, and the vertices of each.
const SCENES: [(usize, usize); 3] = [(1, 37), (32, 200), (450, 12)];

/// Times points in polygons on the GPU and on the CPU, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    /// How many millions of points each measurement takes.
    #[arg(long, default_value_t = 500.0)]
    millions: f64,
    /// The threads that feed the GPU, and that the CPU path has. The default is one for each core.
    #[arg(long)]
    threads: Option<NonZeroUsize>,
}

/// What each thread matches.
struct Load {
    batches: Vec<Probes>,
    batches_per_thread: usize,
    pool: ThreadPool,
}

/// The number of pairs and a checksum of them, and the points that the GPU left to the CPU.
#[derive(Default)]
struct Tally {
    answer: (u64, u64),
    doubtful: u64,
}

fn main() -> ExitCode {
    let outcome = run(&Options::parse()).inspect_err(|cause| eprintln!("error: {cause}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(options: &Options) -> Result<()> {
    let gpu = Gpu::shared()?;
    let threads = options.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    let rng = &mut StdRng::seed_from_u64(1);
    let batches_per_thread = ((options.millions * 1e6) as usize / threads / BATCH_ROWS).max(1);
    let batches = (0..batches_per_thread.min(MAX_BATCHES)).map(|_| points(rng, BATCH_ROWS));
    let load =
        Load { batches: batches.collect(), batches_per_thread, pool: ThreadPool::new(threads) };
    let flights = load.points().div_ceil(SubmissionQueue::CAPACITY).min(256);

    let kind = if gpu.is_software() { " It is software, and says nothing of a card." } else { "" };
    println!("Adapter: {}.{kind}", gpu.description());
    println!("Millions of points a second, of {} on {threads} threads.\n", load.points());
    println!(
        "| Polygons | Index | Upload | CPU | GPU with transfers | Kernel alone | Transfer ceiling \
         | Share of ceiling | Refined on CPU |\n|---|---|---|---|---|---|---|---|---|"
    );
    for (side, vertices) in SCENES {
        let index = Arc::new(GeometryIndex::new(&polygons(rng, side, vertices))?);
        let start = Instant::now();
        let resident = Arc::new(ResidentIndex::new(Arc::clone(&gpu), &index, usize::MAX)?);
        let upload = start.elapsed().as_secs_f64();
        let submission = points(rng, SubmissionQueue::CAPACITY);
        let rate_of = |stages| -> Result<f64> {
            let took = resident.time(&submission, stages, flights)?;
            Ok((flights * SubmissionQueue::CAPACITY) as f64 / took.as_secs_f64() / 1e6)
        };
        let kernel = rate_of(Stages::Kernel)?;
        let ceiling = rate_of(Stages::Transfers)?;
        let (on_cpu, expected) = load.time(&index, None)?;
        let (on_gpu, found) = load.time(&index, Some(&resident))?;
        if found.answer != expected.answer {
            return Err("the GPU and the CPU found different pairs".into());
        }
        println!(
            "| {} of {vertices} vertices | {:.1} MB | {upload:.2} s | {on_cpu:.1} | {on_gpu:.1} | {kernel:.1} \
             | {ceiling:.1} | {:.0}% | {:.4}% |",
            side * side,
            resident.memory_size() as f64 / 1e6,
            100.0 * on_gpu / ceiling,
            100.0 * found.doubtful as f64 / load.points() as f64,
        );
    }
    println!("\nThe GPU and the CPU found the same pairs.");
    Ok(())
}

impl Load {
    fn points(&self) -> usize {
        self.pool.threads() * self.batches_per_thread * BATCH_ROWS
    }

    /// Millions of points a second from doubles to pairs, and what was found.
    fn time(
        &self,
        index: &Arc<GeometryIndex>,
        resident: Option<&Arc<ResidentIndex>>,
    ) -> Result<(f64, Tally)> {
        let start = Instant::now();
        let shares = vec![(); self.pool.threads()];
        let mut total = Tally::default();
        for tally in self.pool.map(&shares, |()| self.match_share(index, resident)) {
            let Tally { answer: (pairs, checksum), doubtful } = tally?;
            total.answer = (total.answer.0 + pairs, total.answer.1.wrapping_add(checksum));
            total.doubtful += doubtful;
        }
        Ok((self.points() as f64 / start.elapsed().as_secs_f64() / 1e6, total))
    }

    fn match_share(
        &self,
        index: &Arc<GeometryIndex>,
        resident: Option<&Arc<ResidentIndex>>,
    ) -> Result<Tally> {
        let tuning = Tuning {
            expected_probes: self.points() / self.pool.threads(),
            memory_limit: 256 << 20,
        };
        let mut matcher = Matcher::new(Arc::clone(index), Predicate::Contains, tuning);
        let mut tally = Tally::default();
        let mut pairs = Pairs::default();
        let mut queue = resident.cloned().map(SubmissionQueue::new);
        let mut ahead = self.batches.iter().cycle().take(self.batches_per_thread);
        for batch in ahead.clone() {
            let mut results = queue.as_mut().and_then(SubmissionQueue::pop);
            while let (Some(queue), None) = (&mut queue, &results) {
                match ahead.next() {
                    Some(batch) => queue.push(batch)?,
                    None => queue.finish()?,
                }
                results = queue.pop();
            }
            let mut row = 0;
            while row < batch.len() {
                row = match &results {
                    Some(results) => results.find_pairs(&mut matcher, batch, row, &mut pairs)?,
                    None => matcher.find_pairs(batch, row, &mut pairs)?,
                };
            }
            let hash = |(a, b): (&u32, &u32)| u64::from(a + 1) * u64::from(b + 1);
            let checksum: u64 = pairs.indexed.iter().zip(&pairs.probing).map(hash).sum();
            tally.answer =
                (tally.answer.0 + pairs.len() as u64, tally.answer.1.wrapping_add(checksum));
            tally.doubtful += results.map_or(0, |results| results.doubtful_rows() as u64);
            pairs.clear();
        }
        Ok(tally)
    }
}

/// Points anywhere in the unit square.
fn points(rng: &mut StdRng, count: usize) -> Probes {
    let [x, y] = [(); 2].map(|()| (0..count).map(|_| rng.random()).collect::<Vec<f64>>().into());
    Probes::Points(x, y)
}

/// A lattice of ragged discs that fills the unit square.
fn polygons(rng: &mut StdRng, side: usize, vertices: usize) -> BinaryViewArray {
    let raggedness = (8.0 / vertices as f64).min(0.4);
    let disc = |position: usize| {
        let vertex = |step: usize| {
            let (sine, cosine) = (TAU * step as f64 / vertices as f64).sin_cos();
            let radius = 0.5 * (1.0 - raggedness * rng.random::<f64>());
            let along = |cell: usize, step: f64| (cell as f64 + 0.5 + radius * step) / side as f64;
            Coord::xy(along(position % side, cosine), along(position / side, sine))
        };
        let ring: Vec<Coord> = (0..vertices).map(vertex).collect();
        Wkb::polygon(Dimensions::Xy, ring.iter().chain(ring.first()).copied()).0
    };
    BinaryViewArray::from_iter_values((0..side * side).map(disc))
}
