//! Keeps a job from mixing its rows with those that an older revision of the polygonizer made.

use craton_storage::Format;
use craton_types::Crs;
use datafusion::common::{Result, plan_err};
use futures::TryStreamExt;

use super::ledger::Folder;
use super::record::{Input, Manifest};
use super::report;

/// Refuses to leave the bands of `kept` as they are, if the rules for any of them may have changed.
pub(super) async fn check_kept(folder: &Folder, mut kept: Manifest) -> Result<()> {
    kept.inputs.retain(|_, input| !input.bands.is_empty() && may_be_revised(input));
    let mut entries = report::entries(folder, &kept);
    while let Some((input, _, entry)) = entries.try_next().await? {
        if entry.revision.is_none() && !entry.tiles.is_empty() {
            return plan_err!(
                "the folder holds rows of {} that an earlier Craton made, by rules that may differ\n\
                 help: first rerun the job with all its inputs and bands, and then use --append",
                input.file
            );
        }
    }
    Ok(())
}

/// Whether revision 1 could alter its rows, going by its name and by the type and the CRS that end
/// its fingerprint. The raster itself may no longer be at hand.
fn may_be_revised(input: &Input) -> bool {
    let fingerprint = input.fingerprint.as_str();
    let integer = fingerprint.split_once(" UInt").or(fingerprint.split_once(" Int"));
    let Some((_, crs)) = integer.and_then(|(_, rest)| rest.split_once(' ')) else { return true };
    let is_geographic =
        !crs.is_empty() && Crs::parse(crs).ok().flatten().as_ref().is_none_or(Crs::is_geographic);
    is_geographic || Format::of_path(&input.file) == Some(Format::Cube)
}
