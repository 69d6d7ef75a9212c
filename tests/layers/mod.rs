//! An image that lists another's layers: the real binary, the scriptable runtime with its cache of
//! layers, and registries on loopback.

mod checkpoints;
mod honest;
mod operators;
mod origins;
mod scene;
mod thefts;
