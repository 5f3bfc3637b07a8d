//! Code and manifests as one string: postcard, in base 64. It is quicker to write and read than JSON.
//!
//! Both ends have the same [`MARKER`](crate::MARKER), and so agree on the layout. It has no room for a field that is
//! sometimes left out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn pack(value: &impl Serialize) -> Result<String, String> {
    let bytes = postcard::to_stdvec(value).map_err(|error| error.to_string())?;
    Ok(STANDARD.encode(bytes))
}

pub fn unpack<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let bytes = STANDARD.decode(text).map_err(|error| error.to_string())?;
    postcard::from_bytes(&bytes).map_err(|error| error.to_string())
}

pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&pack(value).map_err(serde::ser::Error::custom)?)
}

pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    unpack(String::deserialize(deserializer)?.as_bytes()).map_err(serde::de::Error::custom)
}
