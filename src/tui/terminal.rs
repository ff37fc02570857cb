//! Sets the terminal up, reads its input, and restores it on every exit.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rustix::event::{PollFd, PollFlags, poll};
use tokio::sync::mpsc::UnboundedSender;

use super::event::ScreenEvent;
use super::paint::Painter;
use crate::support::text;

const HANGUP_CHECK_INTERVAL: Duration = Duration::from_millis(500);

static IS_SET_UP: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    painter: Painter,
}

impl Terminal {
    pub fn take(ascii: bool, events: &UnboundedSender<ScreenEvent>) -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        IS_SET_UP.store(true, Ordering::SeqCst);
        let taken = Self {
            painter: Painter::new(ascii),
        };
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            cursor::Hide,
            EnableBracketedPaste
        )?;

        let report = std::panic::take_hook();
        let on_panic = events.clone();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            report(panic);
            // Stop the monitor. Without one of its threads it would show old data as fresh.
            let _ = on_panic.send(ScreenEvent::Panicked);
        }));
        let on_input = events.clone();
        let on_hangup = events.clone();
        thread::Builder::new()
            .name("input".into())
            .spawn(move || read_input(&on_input))?;
        thread::Builder::new()
            .name("hangup".into())
            .spawn(move || await_hangup(&on_hangup))?;
        Ok(taken)
    }

    pub fn area() -> Rect {
        let (width, height) = terminal::size().unwrap_or((80, 24));
        super::layout::whole(width, height)
    }

    pub fn show(&mut self, frame: Buffer) -> io::Result<()> {
        write(
            self.painter
                .paint(frame)
                .map_err(io::Error::other)?
                .as_bytes(),
        )
    }

    pub fn repaint(&mut self) {
        self.painter.reset();
    }

    pub fn copy(text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    pub fn alert(message: &str) -> io::Result<()> {
        let mut notification = format!("\x1b]9;unstrand: {}\x07", text::line(message));
        // tmux passes a sequence on to the terminal only inside this envelope.
        if std::env::var_os("TMUX").is_some() {
            notification = format!("\x1bPtmux;\x1b{notification}\x1b\\");
        }
        write(format!("\x07{notification}").as_bytes())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore();
    }
}

fn write(bytes: &[u8]) -> io::Result<()> {
    if bytes.is_empty() || !IS_SET_UP.load(Ordering::SeqCst) {
        return Ok(());
    }
    let mut out = io::stdout().lock();
    out.write_all(bytes)?;
    out.flush()
}

/// Errors are ignored, because after a hangup there is no terminal to restore or to report to.
pub fn restore() {
    if IS_SET_UP.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            io::stdout(),
            DisableBracketedPaste,
            cursor::Show,
            LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}

fn read_input(events: &UnboundedSender<ScreenEvent>) {
    while let Ok(batch) = read_batch() {
        for event in batch {
            if events.send(event).is_err() {
                return;
            }
        }
    }
    let _ = events.send(ScreenEvent::Stop);
}

/// Waits for input, and gives all input that arrived together the same time. So a `y` that came
/// with the key that opens a dialog is always older than the frame that shows the dialog.
fn read_batch() -> io::Result<Vec<ScreenEvent>> {
    let first = crossterm::event::read()?;
    let read_at = Instant::now();
    let mut batch = vec![ScreenEvent::Input(first, read_at)];
    // With no time at all, crossterm does not look at the keys that it has already read.
    while crossterm::event::poll(Duration::from_millis(1))? {
        batch.push(ScreenEvent::Input(crossterm::event::read()?, read_at));
    }
    Ok(batch)
}

/// Returns whether the terminal was closed, or `false` if it cannot be watched.
fn poll_for_hangup() -> bool {
    let stdin = io::stdin();
    loop {
        // macOS reports a hangup only if it is asked for, and then also wakes for ordinary input.
        let mut watched = [PollFd::new(&stdin, PollFlags::HUP)];
        match poll(&mut watched, None) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(_) => return false,
        }
        let seen = watched[0].revents();
        if seen.intersects(PollFlags::HUP | PollFlags::ERR) {
            return true;
        }
        if seen.contains(PollFlags::NVAL) {
            return false;
        }
        thread::sleep(HANGUP_CHECK_INTERVAL);
    }
}

/// crossterm never reports a dead terminal, and SIGHUP does not always come.
fn await_hangup(events: &UnboundedSender<ScreenEvent>) {
    if !poll_for_hangup() {
        return;
    }
    let _ = events.send(ScreenEvent::Stop);
    // crossterm uses a whole core when it reads a closed terminal. Give it an empty pipe to wait on
    // while a remedy finishes.
    if let Ok((silent, _kept_open)) = io::pipe()
        && rustix::stdio::dup2_stdin(&silent).is_ok()
    {
        loop {
            thread::park();
        }
    }
}
