//! What tasks tell the client besides their rows: warnings, and the counts of `EXPLAIN ANALYZE`.

use std::collections::BTreeMap;
use std::fmt::Write;

use craton_geometry::Bounds;
use craton_query::{ObservedExtents, SpatialJoinExec};
use craton_types::Warnings;
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use serde::{Deserialize, Serialize};

use super::Stage;
use crate::Plan;
use crate::fragment::FragmentExec;

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskReport {
    /// The task's number makes each report's text unique, so that Ballista does not merge two
    /// reports.
    task: usize,
    bytes_written: usize,
    warnings: Vec<String>,
    /// The body's nodes, from the top down.
    nodes: Vec<NodeReport>,
}

#[derive(Default, Serialize, Deserialize)]
struct NodeReport {
    /// The node's line of the plan, if the query is being analyzed.
    line: String,
    counts: BTreeMap<String, usize>,
    /// The two extents of a spatial join, and whether they intersect. They are sent as bits, since
    /// JSON has no infinity.
    observed_extents: Option<([[[u64; 2]; 2]; 2], bool)>,
}

/// Whether all of the probe side reaches the join. Routing drops the rows that lie apart, so the
/// client compares the samples of such a join instead.
fn sees_all_probes(join: &SpatialJoinExec) -> bool {
    !join.is_partitioned() || join.children()[1].is::<FragmentExec>()
}

impl TaskReport {
    pub(super) fn new(
        stage: &Stage,
        body: &Plan,
        task: usize,
        bytes_written: usize,
        warnings: &Warnings,
    ) -> Self {
        let mut nodes = Vec::new();
        let mut open = vec![(body, 0)];
        while let Some((plan, depth)) = open.pop() {
            open.extend(plan.children().into_iter().rev().map(|child| (child, depth + 1)));
            let bits =
                |Bounds { min, max }| [min, max].map(|corner: [f64; 2]| corner.map(f64::to_bits));
            let observed_extents = plan
                .downcast_ref()
                .filter(|join| sees_all_probes(join))
                .and_then(SpatialJoinExec::observed_extents);
            let mut node = NodeReport {
                observed_extents: observed_extents
                    .map(|it| ([it.left, it.right].map(bits), it.intersect)),
                ..Default::default()
            };
            if stage.is_analyzed {
                node.line = "  ".repeat(depth)
                    + displayable(plan.as_ref()).one_line().to_string().trim_end();
                // Other tasks have run their partitions of the same nodes.
                for metric in plan
                    .metrics()
                    .unwrap_or_default()
                    .iter()
                    .filter(|it| it.partition() == Some(task))
                {
                    use MetricValue::{Count, OutputRows, SpilledBytes};
                    if let value @ (OutputRows(_) | Count { .. } | SpilledBytes(_)) = metric.value()
                    {
                        *node.counts.entry(value.name().to_owned()).or_default() +=
                            value.as_usize();
                    }
                }
            }
            nodes.push(node);
        }
        Self { task, bytes_written, warnings: warnings.all(), nodes }
    }
}

/// The reports of one stage's tasks.
pub(crate) struct StageReport {
    /// Ballista's number for the stage.
    pub number: u32,
    pub tasks: Vec<TaskReport>,
}

impl StageReport {
    fn of_node(&self, index: usize) -> impl Iterator<Item = &NodeReport> + Clone {
        self.tasks.iter().filter_map(move |task| task.nodes.get(index))
    }

    fn node_count(&self) -> usize {
        self.tasks.first().map_or(0, |task| task.nodes.len())
    }

    pub fn warn(&self, warnings: &Warnings) {
        self.tasks
            .iter()
            .flat_map(|task| &task.warnings)
            .for_each(|warning| warnings.push(warning.clone()));
        let observed_extents = |(boxes, intersect): ([[[u64; 2]; 2]; 2], bool)| {
            let [left, right] = boxes.map(|[min, max]| Bounds {
                min: min.map(f64::from_bits),
                max: max.map(f64::from_bits),
            });
            ObservedExtents { left, right, intersect }
        };
        for index in 0..self.node_count() {
            let all =
                self.of_node(index).filter_map(|node| node.observed_extents).map(observed_extents);
            all.reduce(ObservedExtents::merged).into_iter().for_each(|all| all.warn(warnings));
        }
    }

    /// The stage's plan, with each count summed over its tasks.
    pub fn describe(&self) -> String {
        let bytes: usize = self.tasks.iter().map(|task| task.bytes_written).sum();
        let mut text =
            format!("Stage {}: tasks={}, bytes_written={bytes}", self.number, self.tasks.len());
        for nodes in (0..self.node_count()).map(|index| self.of_node(index)) {
            let mut sums = BTreeMap::<&str, usize>::new();
            for (name, count) in nodes.clone().flat_map(|node| &node.counts) {
                *sums.entry(name).or_default() += count;
            }
            sums.extend(
                nodes
                    .clone()
                    .filter_map(|node| node.counts.get("output_rows"))
                    .max()
                    .map(|most| ("output_rows_of_fullest_task", *most)),
            );
            let sums: Vec<String> =
                sums.iter().map(|(name, sum)| format!("{name}={sum}")).collect();
            let line = nodes.clone().next().map_or("", |node| &node.line);
            let _ = write!(text, "\n  {line}, metrics=[{}]", sums.join(", "));
        }
        text
    }
}
