//! What the demo's swarm does next. It carries on from a remedy, and never frees a run by itself.

use super::actor::Actor;
use super::cast::{self, TRIAGE};
use crate::support::clock::Millis;

pub const SLOTS: usize = 2;
/// A demo that is left open stops filing tickets here.
const MAX_TICKETS: usize = 2000;

/// The actors that have changed, or are new.
pub fn step(actors: &[Actor], now: Millis) -> Vec<Actor> {
    let mut moved: Vec<Actor> = actors
        .iter()
        .filter_map(|actor| next_move(actor, actors, now))
        .collect();
    let tickets = || {
        actors
            .iter()
            .filter(|actor| actor.text("requesterSessionKey") == TRIAGE)
    };
    if tickets().count() < MAX_TICKETS
        && tickets().all(|ticket| ticket.status("execution") != "queued")
    {
        moved.push(cast::ticket(tickets().count(), now));
    }
    moved
}

fn next_move(actor: &Actor, all: &[Actor], now: Millis) -> Option<Actor> {
    match actor.status("execution") {
        "running" => (actor.due()? <= now).then(|| actor.clone().finished()),
        "queued" => {
            let holds_slot = |other: &&Actor| {
                other.text("groupId") == actor.text("groupId")
                    && other.status("execution") != "queued"
                    && !other.has("collectorCompletion")
            };
            (all.iter().filter(holds_slot).count() < SLOTS).then(|| actor.clone().started(now))
        }
        _ if actor.has("collect") => None,
        _ if actor.has("pauseReason") => {
            let mut children = all
                .iter()
                .filter(|other| other.text("requesterSessionKey") == actor.session());
            let told = children.all(|child| {
                child.has("cleanupCompletedAt") && child.status("delivery") != "pending"
            });
            told.then(|| actor.clone().started(now))
        }
        _ => (actor.status("delivery") == "pending" && !actor.has("cleanupCompletedAt"))
            .then(|| actor.clone().delivered(now)),
    }
}
