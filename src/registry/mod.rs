//! Asks a registry itself, where the runtime's word is not enough.
