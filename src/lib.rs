//! pullproof is a program; this library has no public API but its entry point.

mod audit;
mod cluster;
mod config;
mod credentials;
mod image;
mod kubelet;
mod ledger;
mod metrics;
mod policy;
mod proto;
mod registry;
mod relay;
mod runtime;
mod text;
