//! Puts pullproof into a node's path, and takes it out again.
