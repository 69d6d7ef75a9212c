//! Where a successful pull is not proof: the real binary, the scriptable runtime, and registries
//! on loopback that the binary can ask for itself.

#[path = "../support/http_registry.rs"]
mod http_registry;
#[path = "../support/mod.rs"]
mod support;

mod direct;
mod possession;
mod site;
mod unhindered;
