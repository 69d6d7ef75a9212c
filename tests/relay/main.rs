//! The relay, tested on the real binary over real sockets.

#[path = "../support/mod.rs"]
mod support;

mod stock;
