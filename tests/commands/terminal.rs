//! Runs the binary in a pseudo-terminal, and parses the screen that it draws.

use std::io::{Read, Write};
use std::num::NonZero;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use crate::user::User;

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct TestTerminal {
    pub parser: vt100::Parser,
    /// Everything that the program has written.
    pub written: Vec<u8>,
    child: Box<dyn Child + Send + Sync>,
    connection: Option<PtyConnection>,
}

struct PtyConnection {
    master: Box<dyn MasterPty + Send>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
}

fn side(cells: u16) -> NonZero<u16> {
    cells.try_into().unwrap()
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}

impl User {
    pub fn open(&self, args: &[&str]) -> TestTerminal {
        self.open_with(args, |_| {})
    }

    pub fn open_with(
        &self,
        args: &[&str],
        adjust: impl FnOnce(&mut CommandBuilder),
    ) -> TestTerminal {
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_unstrand"));
        command.args(args);
        command.env_clear();
        command.env("HOME", self.home.path());
        command.env("TMPDIR", self.home.path());
        command.env("TERM", "xterm-256color");
        adjust(&mut command);
        let pty = portable_pty::native_pty_system()
            .openpty(size(80, 24))
            .unwrap();
        let child = pty.slave.spawn_command(command).unwrap();
        let mut reader = pty.master.try_clone_reader().unwrap();
        let (chunks, output) = mpsc::channel();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(read @ 1..) = reader.read(&mut chunk)
                && chunks.send(chunk[..read].to_vec()).is_ok()
            {}
        });
        let connection = PtyConnection {
            keys: pty.master.take_writer().unwrap(),
            master: pty.master,
            output,
        };
        TestTerminal {
            parser: vt100::Parser::new(side(24), side(80), 0),
            written: Vec::new(),
            child,
            connection: Some(connection),
        }
    }
}

impl TestTerminal {
    fn connection(&mut self) -> &mut PtyConnection {
        self.connection.as_mut().unwrap()
    }

    pub fn text(&self) -> String {
        let screen = self.parser.screen();
        screen
            .rows(0, screen.size().1.get())
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub fn has_written(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.written).contains(text)
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.connection().keys.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.parser.screen_mut().set_size(side(rows), side(cols));
        self.connection().master.resize(size(cols, rows)).unwrap();
        self
    }

    pub fn signal(&mut self, signal: rustix::process::Signal) -> &mut Self {
        let pid = rustix::process::Pid::from_raw(self.child.process_id().unwrap().cast_signed());
        rustix::process::kill_process(pid.unwrap(), signal).unwrap();
        self
    }

    pub fn is_raw(&mut self) -> bool {
        let modes = self.connection().master.get_termios().unwrap().local_flags;
        !format!("{modes:?}").contains("ICANON")
    }

    /// Closes our end of the terminal. The reading thread holds it until the next output, so this
    /// asks for a repaint.
    pub fn hang_up(&mut self) -> &mut Self {
        let PtyConnection {
            mut keys, output, ..
        } = self.connection.take().unwrap();
        drop(output);
        keys.write_all(b"\x0c").unwrap();
        self
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let deadline = Instant::now() + TIMEOUT;
        while !holds(self) {
            assert!(
                Instant::now() < deadline,
                "timed out waiting for {what}:\n{}",
                self.text()
            );
            match self
                .connection
                .as_ref()
                .and_then(|connection| connection.output.try_recv().ok())
            {
                Some(chunk) => {
                    self.parser.process(&chunk);
                    self.written.extend(chunk);
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
        self
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        self.until(text, |terminal| terminal.text().contains(text))
    }

    #[track_caller]
    pub fn exits(&mut self, status: u32) -> &mut Self {
        self.until("the exit", |terminal| {
            terminal.child.try_wait().unwrap().is_some()
        });
        assert_eq!(
            self.child.wait().unwrap().exit_code(),
            status,
            "{}",
            self.text()
        );
        self
    }
}

impl Drop for TestTerminal {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(rustix::process::Signal::KILL)
                .child
                .wait()
                .unwrap();
        }
    }
}
