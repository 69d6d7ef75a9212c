//! pullproof is a program. This library has no public API but its entry point.
//!
//! What runs on a node is for Linux only. The rest also makes the kubectl plugin, on any system.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, unused_macros))]

#[cfg(target_os = "linux")]
mod admin;
mod audit;
#[cfg(target_os = "linux")]
mod blocking;
#[cfg(target_os = "linux")]
mod cli;
#[cfg(target_os = "linux")]
mod cluster;
mod config;
mod credentials;
#[cfg(target_os = "linux")]
mod daemon;
#[cfg(target_os = "linux")]
mod file_tree;
#[cfg(target_os = "linux")]
mod files;
#[cfg(target_os = "linux")]
mod fleet;
#[cfg(fuzzing)]
#[doc(hidden)]
#[path = "../fuzz/src/checks/mod.rs"]
pub mod fuzzing;
#[cfg(target_os = "linux")]
mod guard;
mod image;
#[cfg(target_os = "linux")]
mod install;
#[cfg(target_os = "linux")]
mod kubelet;
#[cfg(target_os = "linux")]
mod ledger;
#[cfg(target_os = "linux")]
mod logging;
#[cfg(target_os = "linux")]
mod metrics;
#[cfg(test)]
#[path = "../tests/model/mod.rs"]
mod model_test;
mod orders;
mod plugin;
mod policy;
#[cfg(target_os = "linux")]
mod process;
mod proto;
#[cfg(target_os = "linux")]
mod rate;
mod redaction;
#[cfg(target_os = "linux")]
mod registry;
#[cfg(target_os = "linux")]
mod relay;
#[cfg(target_os = "linux")]
mod runtime;
#[cfg(target_os = "linux")]
mod store;
mod terminal;
mod text;
#[cfg(target_os = "linux")]
mod weak_map;
mod workload;

#[cfg(target_os = "linux")]
pub use cli::main;
#[doc(hidden)]
pub use plugin::main as kubectl_main;
