//! Everything that differs between Linux and macOS.
