//! The log, which goes to files and never to the terminal.

use std::path::PathBuf;
use std::sync::OnceLock;

use tracing_appender::rolling::{RollingFileAppender, RollingWriter, Rotation};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::writer::OptionalWriter;

use crate::support::files;
use crate::support::home::Home;

const DAYS_KEPT: usize = 7;

/// The file is opened for the first line, so a command with nothing to log leaves no file.
/// If that fails, as on a full disk, the next line tries again.
struct LazyLogFile {
    folder: PathBuf,
    appender: OnceLock<RollingFileAppender>,
}

impl LazyLogFile {
    fn open(&self) -> Option<&RollingFileAppender> {
        if let Some(appender) = self.appender.get() {
            return Some(appender);
        }
        files::create_private_dir(&self.folder).ok()?;
        let appender = RollingFileAppender::builder()
            .rotation(Rotation::DAILY)
            .max_log_files(DAYS_KEPT)
            .filename_prefix("unstrand")
            .filename_suffix("log")
            .build(&self.folder)
            .ok()?;
        Some(self.appender.get_or_init(|| appender))
    }
}

impl<'a> MakeWriter<'a> for LazyLogFile {
    type Writer = OptionalWriter<RollingWriter<'a>>;

    fn make_writer(&'a self) -> Self::Writer {
        self.open().map(MakeWriter::make_writer).into()
    }
}

pub fn start(home: &Home) {
    let file = LazyLogFile {
        folder: home.state.join("logs"),
        appender: OnceLock::new(),
    };
    // Below this level, libraries log whole frames, which can contain secrets.
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .log_internal_errors(false);
    let _already_set = subscriber.with_writer(file).try_init();
}
