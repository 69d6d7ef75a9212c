//! A listen address as Go programs take it: `:9478` and `localhost:9478` too.

use std::net::SocketAddr;

use serde::{Deserialize, Deserializer};

pub fn parse(text: &str) -> Result<SocketAddr, String> {
    let full = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    full.parse().map_err(|_| format!("{text:?} is not an address such as 127.0.0.1:9478 or :9478"))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<SocketAddr>, D::Error> {
    let text = Option::<String>::deserialize(from)?.filter(|text| !text.is_empty());
    text.as_deref().map(parse).transpose().map_err(serde::de::Error::custom)
}
