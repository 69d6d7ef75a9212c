//! Installs on a whole cluster, one node at a time.
