//! General utilities that know nothing about runs.

pub mod allocator;
pub mod back_off;
pub mod bus_error;
pub mod clock;
pub mod files;
pub mod hash;
pub mod home;
pub mod js;
pub mod noise;
pub mod platform;
pub mod secrets;
pub mod shell;
pub mod signals;
pub mod text;
pub mod threads;
pub mod tls;
pub mod versioned;
