//! pullproof is a program; this library has no public API but its entry point.

mod cluster;
mod credentials;
mod image;
mod kubelet;
mod proto;
mod registry;
mod relay;
mod text;
