//! What the tests stand on. A [`Scenario`] is one cluster; its rows run side by side, each as a
//! [`Tenant`] with a namespace, images and registries of its own.

mod api;
pub mod audit;
pub mod cri;
mod draft;
#[path = "../../support/registry/mod.rs"]
pub mod fake;
mod leaks;
mod node;
mod pod;
mod pod_builder;
#[path = "../../support/record_file.rs"]
mod record_file;
mod registry;
mod rows;
mod runtime;
mod scenario;
mod skips;
pub mod store;
mod tap;
mod tenant;
mod wait;
pub mod wire;
pub mod workshop;

pub use node::{Node, has_own_check, kubernetes_minor};
pub use pod::Pod;
pub use pod_builder::PodBuilder;
pub use registry::{ALICE, Account, BOB, Health, NODE_TOKEN_PREFIX, Registry, WRONG_PASSWORD};
pub(crate) use rows::{Row, rows};
pub use runtime::is_crio;
pub use scenario::Scenario;
pub use skips::skip;
pub use tap::Tap;
pub use tenant::{Image, Tenant};
pub use wait::{let_proofs_expire, wait_until};
