//! Sends each key to the answer's editor, the dialog, the filter's prompt or the lists.

use std::time::Instant;

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tui_input::backend::crossterm::EventHandler;

use super::Update;

use crate::present::facts::Tone;
use crate::present::filter::{self, Filter};
use crate::support::text;
use crate::tui::action::{KeyAction, KeyScope, Motion};
use crate::tui::event::{ScreenEffect, Work};
use crate::tui::key::Key;
use crate::tui::layout;
use crate::tui::model::dialog::{DialogPhase, EditedText};
use crate::tui::model::{ExitReason, Overlay};

impl Update<'_> {
    pub(super) fn on_input(&mut self, input: Input, read_at: Instant) {
        match input {
            Input::Resize(width, height) => {
                self.screen.area = layout::whole(width, height);
                self.effects.push(ScreenEffect::Repaint);
            }
            Input::Key(event) if event.kind != KeyEventKind::Release => self.on_key(event, read_at),
            // Pasted text is never treated as keys, so it cannot confirm anything.
            Input::Paste(pasted) => self.on_paste(&pasted),
            _ => {}
        }
    }

    fn on_key(&mut self, event: KeyEvent, read_at: Instant) {
        self.screen.last_key_at = Some(self.screen.now);
        self.screen.notice = None;
        let key = Key::from(event);
        if key == Key::INTERRUPT {
            self.screen.exit_reason = Some(ExitReason::Interrupted);
        } else if self.editor().is_some() {
            self.on_editor_key(event);
        } else if self.screen.active_prompt().open {
            self.on_prompt_key(event);
        } else {
            let scope = if self.screen.shown_dialog().is_some() {
                KeyScope::Dialog
            } else {
                KeyScope::Lists
            };
            match self.screen.keymap.action(key, scope) {
                Some(KeyAction::Redraw) => {
                    self.effects.push(ScreenEffect::Repaint);
                    self.start(Work::Reconnect);
                }
                Some(action) if scope == KeyScope::Dialog => self.act_in_dialog(action, read_at),
                Some(action) => self.act(action),
                None if self.screen.keymap.is_removed(key) => {
                    self.notify(Tone::Warning, "This monitor is read-only")
                }
                None => {}
            }
        }
    }

    fn editor(&mut self) -> Option<(EditedText, &mut tui_input::Input)> {
        match &mut self.screen.dialog.as_mut()?.phase {
            DialogPhase::Editing(edited, input) => Some((*edited, input)),
            _ => None,
        }
    }

    fn on_editor_key(&mut self, event: KeyEvent) {
        let Some(dialog) = &mut self.screen.dialog else {
            return;
        };
        let has_plan = dialog.expected() > 0;
        let DialogPhase::Editing(edited, input) = &mut dialog.phase else {
            return;
        };
        let edited = *edited;
        match (event.code, event.modifiers) {
            (KeyCode::Esc, _) if has_plan => dialog.phase = DialogPhase::Review,
            (KeyCode::Esc, _) => self.screen.dialog = None,
            (KeyCode::Enter, KeyModifiers::ALT) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                self.on_paste("\n")
            }
            (KeyCode::Enter, _) => {
                let text = input.value().to_owned();
                if dialog.finish_editing(edited, text) {
                    self.plan();
                }
            }
            _ => _ = input.handle_event(&Input::Key(event)),
        }
    }

    fn on_prompt_key(&mut self, event: KeyEvent) {
        let prompt = self.screen.active_prompt_mut();
        match event.code {
            KeyCode::Enter => prompt.open = prompt.error.is_some(),
            KeyCode::Esc => self.clear_prompt(),
            KeyCode::Up => self.act(KeyAction::Move(Motion::Up)),
            KeyCode::Down => self.act(KeyAction::Move(Motion::Down)),
            _ if prompt
                .input
                .handle_event(&Input::Key(event))
                .is_some_and(|changed| changed.value) =>
            {
                self.apply_prompt()
            }
            _ => {}
        }
    }

    fn on_paste(&mut self, pasted: &str) {
        if let Some((edited, input)) = self.editor() {
            if input.value().len() + pasted.len() > edited.max_bytes() {
                let limit = edited.max_bytes() >> 10;
                return self.notify(
                    Tone::Bad,
                    format!("Not pasted: this text holds at most {limit} KiB"),
                );
            }
            insert(input, &pasted.replace("\r\n", "\n").replace('\r', "\n"));
        } else if self.screen.active_prompt().open {
            let start: String = pasted.chars().take(filter::MAX_CHARS + 1).collect();
            insert(
                &mut self.screen.active_prompt_mut().input,
                &text::line(&start),
            );
            self.apply_prompt();
        }
    }

    pub(super) fn clear_prompt(&mut self) {
        *self.screen.active_prompt_mut() = Default::default();
        self.apply_prompt();
    }

    fn apply_prompt(&mut self) {
        if let Some(Overlay::Log(log_view)) = &mut self.screen.overlay {
            return log_view.rebuild_lines();
        }
        let parsed = Filter::parse_while_typing(self.screen.prompt.input.value());
        self.screen.prompt.error = parsed.as_ref().err().map(ToString::to_string);
        if let Ok(query) = parsed
            && query != self.screen.lists.filter.query
        {
            self.screen
                .lists
                .change_filter(|filter| filter.query = query);
        }
    }
}

fn insert(input: &mut tui_input::Input, text: &str) {
    let cursor = input.cursor();
    let old = input.value().chars();
    let new = old
        .clone()
        .take(cursor)
        .chain(text.chars())
        .chain(old.skip(cursor))
        .collect();
    *input = tui_input::Input::new(new).with_cursor(cursor + text.chars().count());
}
