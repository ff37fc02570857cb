//! Everything that waits for one session: its children's results, its wakes and its inputs.

pub use super::inbox_item::{Item, ItemKind};
use super::{DeliveryStatus, InputKind, Report};

#[derive(Clone, Debug, PartialEq)]
pub struct Inbox {
    pub items: Vec<Item>,
    /// More may wait in the gateway's memory, so an inbox without items may not be empty.
    pub memory_unknown: bool,
}

impl DeliveryStatus {
    /// The status as it is stored.
    pub fn word(self) -> &'static str {
        match self {
            Self::NotRequired => "not_required",
            Self::Pending => "pending",
            Self::InProgress => "in_progress",
            Self::Delivered => "delivered",
            Self::Suspended => "suspended",
            Self::Failed => "failed",
            Self::Discarded => "discarded",
            Self::Unknown => "unknown",
        }
    }
}

impl Inbox {
    pub fn of(report: &Report, session: &str) -> Self {
        let context = report.context();
        let mut items = Vec::new();
        for &index in report.spawned_by(session) {
            items.extend(
                completion(report, index)
                    .into_iter()
                    .chain(report.rows[index].wake.as_deref().cloned()),
            );
        }
        items.extend(
            context
                .inputs
                .iter()
                .filter(|input| *input.session == *session)
                .map(|input| Item {
                    kind: match input.kind {
                        InputKind::SessionQueue => ItemKind::SessionQueue,
                        InputKind::PendingInput => ItemKind::PendingInput,
                        InputKind::Event => ItemKind::Event,
                    },
                    from: input.from.clone(),
                    state: input.state.clone(),
                    since: input.since,
                    attempts: input.attempts,
                    next_attempt_at: input.next_at,
                    deadline_at: None,
                    last_error: input.last_error.clone(),
                }),
        );
        Self {
            items,
            memory_unknown: report.has_memory_inbox,
        }
    }

    /// How many finished children's results have not arrived.
    pub fn owed(&self) -> usize {
        self.items
            .iter()
            .filter(|item| matches!(item.kind, ItemKind::Completion | ItemKind::Lease))
            .count()
    }
}

fn completion(report: &Report, index: usize) -> Option<Item> {
    let run = report.run(index);
    let attempts = run.attempts();
    report.is_owed(index).then(|| Item {
        kind: if attempts.leased_at.is_some() {
            ItemKind::Lease
        } else {
            ItemKind::Completion
        },
        from: Some(run.id.clone()),
        state: if run.is_handed_off() {
            "handed off"
        } else {
            run.delivery.status.word()
        }
        .into(),
        since: attempts.leased_at.unwrap_or(run.last_moment()),
        attempts: attempts.count,
        next_attempt_at: attempts.next_at,
        deadline_at: report.rows[index].delivery_deadline,
        last_error: attempts.last_error.as_deref().map(Into::into),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Attempts;
    use crate::model::native::openclaw::Wake;
    use crate::support::clock::MINUTE;
    use crate::testing::*;

    #[test]
    fn the_inbox_lists_what_is_owed_with_its_deadline_and_never_claims_to_be_whole() {
        let retrying = Attempts {
            count: 2,
            next_at: Some(NOW + MINUTE),
            ..Attempts::default()
        };
        let inbox = Inbox::of(
            &report(
                up(),
                [
                    announce("owed")
                        .ended(MINUTE)
                        .delivery(DeliveryStatus::Pending, retrying),
                    announce("woken").settled(MINUTE).waking(Wake::default()),
                    announce("running"),
                    announce("killed").killed(MINUTE),
                ],
            ),
            MAIN,
        );
        let seen: Vec<_> = inbox
            .items
            .iter()
            .map(|item| (item.kind, item.attempts, item.deadline_at))
            .collect();
        assert_eq!(
            seen,
            [
                (ItemKind::Completion, 2, Some(NOW + 29 * MINUTE)),
                (ItemKind::Wake, 0, None)
            ]
        );
        assert!(inbox.memory_unknown);
    }
}
