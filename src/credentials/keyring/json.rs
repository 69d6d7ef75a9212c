//! A docker config as Go's JSON decoder sees it: field names match in any letter case, the last of
//! two wins, `null` is as good as absent, and a value of the wrong type spoils the whole document.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use zeroize::Zeroizing;

use crate::credentials::{Credentials, decode_auth};

/// Far above what tools write, and low enough that tenants' secrets cannot fill our memory.
pub const MAX_CONFIG_BYTES: usize = 128 * 1024;
pub const MAX_ENTRIES: usize = 256;

/// Why a docker config is of no use. It never quotes the config.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyringError {
    #[error("it starts with a byte-order mark, which the kubelet rejects; save it as plain UTF-8")]
    ByteOrderMark,
    #[error("it is not JSON (line {line}, column {column})")]
    Syntax { line: usize, column: usize },
    #[error("a value has the wrong type for a docker config (line {line}, column {column})")]
    Shape { line: usize, column: usize },
    #[error("an \"auth\" value is not base64 of user:password")]
    Auth,
    #[error("it has over {MAX_CONFIG_BYTES} bytes or {MAX_ENTRIES} registries; split it")]
    TooLarge,
}

pub type Logins = BTreeMap<String, Option<Credentials>>;

pub fn config_json(bytes: &[u8]) -> Result<Logins, KeyringError> {
    parse::<Config>(bytes)?.auths.into_logins()
}

pub fn dockercfg(bytes: &[u8]) -> Result<Logins, KeyringError> {
    parse::<Auths>(bytes)?.into_logins()
}

fn parse<T: Fields>(bytes: &[u8]) -> Result<T, KeyringError> {
    if bytes.len() > MAX_CONFIG_BYTES {
        return Err(KeyringError::TooLarge);
    }
    if let [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
        return Err(KeyringError::ByteOrderMark);
    }
    let Object(document) = serde_json::from_str(&repaired(bytes)).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        if error.is_data() {
            KeyringError::Shape { line, column }
        } else {
            KeyringError::Syntax { line, column }
        }
    })?;
    Ok(document)
}

/// Go reads each byte that is not UTF-8 as U+FFFD.
fn repaired(bytes: &[u8]) -> Zeroizing<String> {
    // Room for the worst case, since growing would leave a copy behind.
    let mut text = Zeroizing::new(String::with_capacity(bytes.len() * 3));
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
    }
    text
}

#[derive(Default)]
struct Config {
    auths: Auths,
}

impl Fields for Config {
    fn read<'de, M: MapAccess<'de>>(&mut self, name: String, map: &mut M) -> Result<(), M::Error> {
        match name.to_ascii_lowercase().as_str() {
            "auths" => match map.next_value::<Option<Object<Auths>>>()? {
                Some(Object(more)) => self.auths.0.extend(more.0),
                None => self.auths.0.clear(),
            },
            "httpheaders" => drop(map.next_value::<Option<BTreeMap<String, Option<Text>>>>()?),
            _ => drop(map.next_value::<IgnoredAny>()?),
        }
        Ok(())
    }
}

#[derive(Default)]
struct Auths(Vec<(String, Login)>);

impl Auths {
    fn into_logins(self) -> Result<Logins, KeyringError> {
        self.0.into_iter().map(|(key, login)| Ok((key, login.credentials()?))).collect()
    }
}

impl Fields for Auths {
    fn read<'de, M: MapAccess<'de>>(&mut self, name: String, map: &mut M) -> Result<(), M::Error> {
        self.0.push((name, map.next_value::<Object<Login>>()?.0));
        Ok(())
    }
}

/// The kubelet knows no other fields: an `identitytoken` never reaches the runtime.
#[derive(Default)]
struct Login {
    username: Text,
    password: Text,
    auth: Text,
    email: Text,
}

impl Login {
    fn credentials(&self) -> Result<Option<Credentials>, KeyringError> {
        let new = |username: &[u8], password: &[u8]| Credentials::new(username, password, b"", b"");
        if self.auth.is_empty() {
            return Ok(new(self.username.as_bytes(), self.password.as_bytes()));
        }
        let [username, password] = decode_auth(self.auth.as_bytes()).ok_or(KeyringError::Auth)?;
        Ok(new(&username, &password))
    }
}

impl Fields for Login {
    fn read<'de, M: MapAccess<'de>>(&mut self, name: String, map: &mut M) -> Result<(), M::Error> {
        let field = match name.to_ascii_lowercase().as_str() {
            "username" => &mut self.username,
            "password" => &mut self.password,
            "auth" => &mut self.auth,
            "email" => &mut self.email,
            _ => return map.next_value::<IgnoredAny>().map(drop),
        };
        if let Some(text) = map.next_value()? {
            *field = text;
        }
        Ok(())
    }
}

type Text = Zeroizing<String>;

/// Takes in an object's fields one by one, in the order written.
trait Fields: Default {
    fn read<'de, M: MapAccess<'de>>(&mut self, name: String, map: &mut M) -> Result<(), M::Error>;
}

/// An object, or `null` for an empty one.
struct Object<T>(T);

impl<'de, T: Fields> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(T::default()))
    }
}

impl<'de, T: Fields> Visitor<'de> for Object<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(name) = map.next_key()? {
            self.0.read(name, &mut map)?;
        }
        Ok(self)
    }
}
