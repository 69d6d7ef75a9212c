//! Against mock registries on loopback.
