//! The parts of a source that concern the runs in a bundle, with their private text replaced.

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashSet;

use super::pseudonyms::Pseudonyms;
use super::redact;
use crate::model::detail::{Detail, SessionRouting};
use crate::model::{Context, Id, Run, Snapshot};
use crate::source::Address;
use crate::source::entry::Entry;

/// The address that replaces a source's path and host everywhere in a bundle.
pub fn placeholder_address() -> Address {
    Address {
        runtime: Address::BUNDLE.into(),
        dir: "bundle".into(),
        host: None,
    }
}

pub fn snapshot(
    runs: Vec<Arc<Run>>,
    mut context: Context,
    names: &mut Pseudonyms,
) -> Result<Snapshot> {
    let ids: HashSet<&Id> = runs
        .iter()
        .flat_map(|run| [&run.id, &run.run_id, &run.session, &run.requester])
        .collect();
    context.clock_offset = 0;
    context.inputs.retain(|input| ids.contains(&input.session));
    context.sessions.retain(|key, _| ids.contains(key));
    context.receipts.retain(|id, _| ids.contains(id));
    context.dismissed.retain(|id, _| ids.contains(id));
    context.slots_held.retain(|id, _| ids.contains(id));
    context.just_lost_process.retain(|id| ids.contains(id));
    context.native.retain(|id| ids.contains(id));
    let activities = &mut context.activities;
    Arc::make_mut(&mut activities.running).retain(|id, _| ids.contains(id));
    Arc::make_mut(&mut activities.last_turns).retain(|id, _| ids.contains(id));
    Ok(redact::copy(&Snapshot { runs, context }, names)?)
}

/// The raw record stays out even with `--include-text`, because a record can hold anything.
pub fn detail(mut detail: Detail, names: &mut Pseudonyms) -> Result<Detail> {
    detail.raw.clear();
    detail.parent = SessionRouting::default();
    // The numbers and the shape of a schema are private too, so the schema is replaced whole.
    let schema = detail.schema.take().map(|schema| {
        let text = names.text(&schema.to_string());
        serde_json::from_str(&text).unwrap_or(text.into())
    });
    Ok(Detail {
        schema,
        ..redact::copy(&detail, names)?
    })
}

/// The entry with only the results that concern the runs `ids`. `None` if there are none.
pub fn entry(
    mut entry: Entry,
    ids: &HashSet<&Id>,
    names: &mut Pseudonyms,
) -> Result<Option<Entry>> {
    entry.results.retain(|result| {
        ids.contains(&result.intent.id)
            || result.touches.iter().any(|touch| ids.contains(&touch.id))
    });
    if entry.results.is_empty() {
        return Ok(None);
    }
    let mut copy = redact::copy(&entry, names)?;
    copy.source = placeholder_address();
    copy.backup = None;
    // An entry's id is a time and a random number.
    copy.id = entry.id;
    copy.undoes = entry.undoes;
    copy.undone_by = entry.undone_by;
    Ok(Some(copy))
}
