//! The one place where the screen changes. It does no I/O: it answers an event with effects.

mod browse;
mod keys;
mod news;
mod remedy;

use super::event::{Effect, Event, Work};
use super::layout::Areas;
use super::model::{Leaving, Notice, Screen};
use crate::present::cells::Tone;
use crate::support::clock::{Millis, SECOND};

const NOTICE_TIME: Millis = 6 * SECOND;

pub fn update(screen: &mut Screen, event: Event, now: Millis) -> Vec<Effect> {
    screen.now = now;
    let mut turn = Turn {
        screen,
        effects: Vec::new(),
    };
    match event {
        Event::Input(input) => turn.on_input(input),
        Event::Tick => turn.on_tick(),
        Event::News(source, watched) => turn.on_news(source, watched),
        Event::Outlined(source, outline) => turn.on_outline(source, outline),
        Event::Read(reading) => turn.on_reading(*reading),
        Event::Planned { ticket, parts } => turn.on_plans(ticket, parts),
        Event::Progress(source, progress) => turn.on_progress(source, progress),
        Event::Carried(source, entry) => turn.on_carried(source, entry),
        Event::Journal(source, entries) => turn.on_journal(source, entries),
        Event::Fetched(source, session, memory) => turn.on_memory(source, session, memory),
        Event::Acks(acks) => turn.screen.acks = Some(acks),
        Event::Failed(why) => turn.say(Tone::Bad, why),
        Event::Stop => turn.screen.leaving = Some(Leaving::Stopped),
        Event::Panicked => {
            turn.screen.leaving = Some(Leaving::Failed(
                "the screen stopped after an internal error".into(),
            ))
        }
    }
    turn.read_subject(false);
    turn.reveal_cursors();
    turn.effects
}

/// One event's handling.
struct Turn<'a> {
    screen: &'a mut Screen,
    effects: Vec<Effect>,
}

impl Turn<'_> {
    fn start(&mut self, work: Work) {
        self.effects.push(Effect::Work(work));
    }

    fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.screen.notice = Some(Notice {
            text: text.into(),
            tone,
            until: self.screen.now + NOTICE_TIME,
        });
    }

    fn reveal_cursors(&mut self) {
        let page = Areas::of(self.screen).page();
        let board = &mut self.screen.board;
        for list in [&mut board.tree, &mut board.mail, &mut board.sources] {
            list.reveal(page);
        }
        self.screen.journal.list.reveal(page);
    }
}
