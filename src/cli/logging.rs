//! The log, which goes to files and never to the screen.

use std::sync::LazyLock;

use tracing_appender::rolling::{RollingFileAppender, RollingWriter, Rotation};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::fmt::writer::OptionalWriter;

use crate::support::files;
use crate::support::home::Home;

const DAYS_KEPT: usize = 7;

/// Made at the first line, so that a command with nothing to log leaves no file.
struct Log<Open>(LazyLock<Option<RollingFileAppender>, Open>);

impl<'a, Open: FnOnce() -> Option<RollingFileAppender>> MakeWriter<'a> for Log<Open> {
    type Writer = OptionalWriter<RollingWriter<'a>>;

    fn make_writer(&'a self) -> Self::Writer {
        self.0.as_ref().map(MakeWriter::make_writer).into()
    }
}

pub fn start(home: &Home) {
    let folder = home.state.join("logs");
    let log = Log(LazyLock::new(move || {
        files::create_private_dir(&folder).ok()?;
        let daily = RollingFileAppender::builder()
            .rotation(Rotation::DAILY)
            .max_log_files(DAYS_KEPT);
        daily
            .filename_prefix("unstrand")
            .filename_suffix("log")
            .build(folder)
            .ok()
    }));
    // Libraries log frames, secrets and all, below this level.
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .log_internal_errors(false);
    let _already_set = subscriber.with_writer(log).try_init();
}
