//! How long a remedy waits for one thing.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::journal::Journal;
use crate::support::signals::Interrupt;

/// A service manager kills a process soon after it has asked it to stop; launchd does after 60 s.
const WAIT_AFTER_SIGNAL: Duration = Duration::from_secs(10);
/// Most messages are read within this time.
const WAIT_BEFORE_KILL: Duration = Duration::from_secs(2);

pub struct Deadline {
    at: Cell<Instant>,
    interrupt: Interrupt,
    /// A kill that waits for this journal moves the deadline closer.
    pub gives_way_in: Option<Journal>,
}

impl Deadline {
    pub fn after(timeout: Duration, interrupt: &Interrupt) -> Self {
        Self {
            at: Cell::new(Instant::now() + timeout),
            interrupt: interrupt.clone(),
            gives_way_in: None,
        }
    }

    /// A signal moves the deadline closer.
    pub fn has_passed(&self) -> bool {
        let now = Instant::now();
        if self.interrupt.is_set() {
            self.at.set(self.at.get().min(now + WAIT_AFTER_SIGNAL));
        }
        if self
            .gives_way_in
            .as_ref()
            .is_some_and(Journal::is_kill_waiting)
        {
            self.at.set(self.at.get().min(now + WAIT_BEFORE_KILL));
        }
        now > self.at.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signal_shortens_a_long_wait() {
        let interrupt = Interrupt::default();
        let deadline = Deadline::after(Duration::from_secs(3600), &interrupt);
        let is_near = || deadline.at.get() <= Instant::now() + WAIT_AFTER_SIGNAL;
        assert!(!deadline.has_passed() && !is_near());
        interrupt.set();
        assert!(!deadline.has_passed() && is_near());
    }
}
