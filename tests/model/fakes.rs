//! The fakes that the scripted tests use too.
#![allow(dead_code, clippy::duplicate_mod, reason = "each of their users needs its own part")]

#[path = "../support/api.rs"]
pub mod api;
#[path = "../support/cri.rs"]
mod cri;
#[path = "../support/kubelet/image_manager.rs"]
pub mod image_manager;
#[path = "../support/registry/mod.rs"]
pub mod registry;
#[path = "../support/runtime"]
pub mod runtime {
    mod flavour;
    pub mod images;
    pub use flavour::Flavour;
}

use registry::Content;
