//! The real binary on a scripted node. These tests need no root and no cluster.

mod support;

mod api;
mod audit;
mod commands;
mod docs;
mod faults;
mod guard;
mod install;
mod layers;
mod plugin;
mod registry;
mod relay;
