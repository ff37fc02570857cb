//! Which runs a name that the operator gives can mean.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Id, Run};

/// A shorter suffix of an id could match by chance.
const MIN_ID_SUFFIX: usize = 6;

/// The runs that match in the best way, and the rank of that way. See [`super::Lookup`].
pub(super) fn best_matches<'a>(runs: &'a [Arc<Run>], name: &str) -> Option<(u8, Vec<&'a Run>)> {
    fn ids(run: &Run) -> impl Iterator<Item = &Id> {
        [&run.id, &run.run_id]
            .into_iter()
            .chain(run.collector().map(|collector| &collector.wait_id))
    }
    let tests: [&dyn Fn(&Run) -> bool; 4] = [
        &|run| ids(run).any(|id| **id == *name),
        &|run| run.label.as_deref() == Some(name),
        &|run| !name.is_empty() && ids(run).any(|id| id.starts_with(name)),
        &|run| name.len() >= MIN_ID_SUFFIX && run.id.ends_with(name),
    ];
    (0..).zip(tests).find_map(|(rank, matches)| {
        let hits = Vec::from_iter(runs.iter().map(Arc::as_ref).filter(|run| matches(run)));
        (!hits.is_empty()).then_some((rank, hits))
    })
}

/// The ids of the runs that `name` can mean, of their top-level sessions, and of all runs under
/// those. A verdict can depend on the transcript of any of them.
pub fn families_of(runs: &[Arc<Run>], name: &str) -> HashSet<Id> {
    let (_, named) = best_matches(runs, name).unwrap_or_default();
    families(runs, named, |_| &[])
}

/// The ids of the runs in the families of `members`. A run is also in the families of its `other_sessions`.
pub fn families<'a>(
    runs: &'a [Arc<Run>],
    members: Vec<&'a Run>,
    other_sessions: impl Fn(&Run) -> &'a [Id],
) -> HashSet<Id> {
    let mut unvisited = members;
    if unvisited.is_empty() {
        return HashSet::default();
    }
    // For each session that has spawned runs, those runs and the ones that worked in the session.
    let mut linked = HashMap::<&Id, Vec<&Run>>::default();
    for run in runs.iter().filter(|run| !run.is_session()) {
        for session in other_sessions(run).iter().chain([&run.requester]) {
            linked.entry(session).or_default().push(run);
        }
    }
    for run in runs {
        if let Some(linked) = linked.get_mut(&run.session) {
            linked.push(run);
        }
    }
    let mut ids = HashSet::default();
    while let Some(run) = unvisited.pop() {
        ids.insert(run.id.clone());
        for session in other_sessions(run)
            .iter()
            .chain([&run.session, &run.requester])
        {
            unvisited.extend(linked.remove(session).into_iter().flatten());
        }
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_family_reaches_up_and_down_and_ends_at_its_top_level_session() {
        let elsewhere = Run {
            requester: "agent:main:other".into(),
            ..announce("stranger")
        };
        let runs = [
            announce("grandchild").under("named"),
            announce("named").under("lead"),
            announce("lead"),
            announce("uncle"),
            announce("cousin").under("uncle"),
            elsewhere,
        ]
        .map(Arc::new);
        let family = |name| {
            let mut ids = Vec::from_iter(families_of(&runs, name));
            ids.sort();
            ids
        };
        assert_eq!(
            family("named"),
            ["cousin", "grandchild", "lead", "named", "uncle"]
        );
        assert_eq!(family("stranger"), ["stranger"]);
        assert!(family("nobody").is_empty());
    }
}
