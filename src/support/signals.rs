//! The one signal policy of the commands, the watchdog, the monitor and `serve`.
//!
//! The first SIGINT, SIGTERM or SIGQUIT asks the process to stop: a remedy finishes the step that
//! it has begun, waits only briefly for its effect, and starts no other. The second one ends the process at once.
//!
//! A hang-up is not a decision of the operator's, and one lost terminal can send several. So it
//! never interrupts a remedy, and never counts as the second signal.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, TERM_SIGNALS};
use signal_hook::iterator::Signals;

/// What to tell the operator after the first signal.
pub const STOPPING_NOTICE: &str =
    "finishing the step that has begun, and starting no other; a second signal exits at once";

static PROCESS_INTERRUPT: LazyLock<Interrupt> = LazyLock::new(Interrupt::default);
static IS_EXITING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CLEANUPS: Mutex<Vec<fn()>> = Mutex::new(Vec::new());

/// Set once the operator has asked to stop. Its clones share that state.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// The one that this process's signals set.
    pub fn of_process() -> Self {
        PROCESS_INTERRUPT.clone()
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum OnHangup {
    /// The process goes on, because its work needs no terminal.
    Continue,
    Stop,
}

/// Starts the policy; call it once. `on_stop` is called on another thread, and must not block.
pub fn install(on_hangup: OnHangup, on_stop: impl Fn() + Send + 'static) -> Result<()> {
    let caught = TERM_SIGNALS.iter().chain([&SIGHUP]);
    let mut signals = Signals::new(caught).context("cannot catch signals")?;
    // If a cleanup blocks, one more signal still ends the process.
    for &signal in TERM_SIGNALS {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&IS_EXITING))?;
    }
    let listen = move || {
        for signal in signals.forever() {
            if signal == SIGHUP {
                if on_hangup == OnHangup::Stop {
                    on_stop();
                }
            } else if PROCESS_INTERRUPT.is_set() {
                run_cleanups();
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            } else {
                PROCESS_INTERRUPT.set();
                on_stop();
            }
        }
    };
    let thread = std::thread::Builder::new().name("signals".into());
    thread.spawn(listen).context("cannot catch signals")?;
    Ok(())
}

/// Registers work for an exit that runs no destructor: a second signal, or [`exit_now`].
pub fn before_sudden_exit(cleanup: fn()) {
    CLEANUPS.lock().push(cleanup);
}

/// Ends the process from any thread, without waiting for the others.
pub fn exit_now(status: i32) -> ! {
    run_cleanups();
    std::process::exit(status)
}

fn run_cleanups() {
    IS_EXITING.store(true, Ordering::SeqCst);
    for cleanup in CLEANUPS.lock().drain(..).rev() {
        cleanup();
    }
}
