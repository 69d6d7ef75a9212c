//! `kubectl pullproof`, with real daemons, readers and couriers behind a scripted API server.

mod auditing;
mod completing;
mod fleet;
mod ordering;
mod pods;
mod proxies;
mod reading;
mod revoking;
mod scanning;
