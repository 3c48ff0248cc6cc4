//! Sharing a scan's work items among partitions.

use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileGroup;

/// The work items, in at most `partitions` groups.
///
/// DataFusion lines the groups up in one queue from which every partition draws, so the items
/// are taken in file order. A group that runs by itself is one stretch of the input.
pub(crate) fn into_groups(items: Vec<PartitionedFile>, partitions: usize) -> Vec<FileGroup> {
    let mut groups = vec![Vec::new(); partitions.clamp(1, items.len().max(1))];
    let (group_count, item_count) = (groups.len(), items.len());
    for (index, item) in items.into_iter().enumerate() {
        groups[index * group_count / item_count].push(item);
    }
    groups.into_iter().map(FileGroup::new).collect()
}
