//! Where a successful pull is not proof: the real binary, the scriptable runtime, and registries
//! on loopback that the binary can ask for itself.

mod direct;
mod mirrors;
mod other_names;
mod possession;
pub mod site;
mod turning_on;
mod unhindered;
