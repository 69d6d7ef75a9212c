//! `install` and `uninstall` with `--root`, on the files of each kind of node.

mod kinds_of_node;
mod nodes;
mod settings;
mod tree;
mod undoing;
