//! The fakes that the scripted tests use too.
#![allow(dead_code, clippy::duplicate_mod, reason = "each of their users needs its own part")]

#[path = "../../tests/support/api.rs"]
pub mod api;
#[path = "../../tests/support/cri.rs"]
mod cri;
#[path = "../../tests/support/registry/mod.rs"]
pub mod registry;
#[path = "../../tests/support/runtime"]
pub mod runtime {
    mod flavour;
    pub mod images;
    pub use flavour::Flavour;
}

use registry::Content;
