//! The control socket, and the answers that commands get: from the daemon, or from its files.

mod client;
mod clock;
mod delivery;
mod explain;
mod held;
mod large_replies;
mod lifecycle;
mod node;
mod offline;
mod orders;
mod preload;
pub mod reading;
mod restriction;
mod revoke;
mod server;
pub mod service;
mod switch;
mod views;

pub use client::{
    Client, connect, connect_to_daemon_or_hold, connect_to_hold, quietly, socket_path,
};
pub use held::Held;
pub use node::Node;
pub use offline::Files;
pub use server::serve;
