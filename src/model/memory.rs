//! A memory, and how it is kept as an entry of its user's memory log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::vector::Numbers;
use super::{Draft, Entry, Fields, Record};
use crate::error::{Error, Result};
use crate::json::{self, Object};

/// Something to keep about a user. It does not expire.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub id: String,
    pub text: String,
    #[serde(default)]
    #[schema(required)]
    pub tags: Vec<String>,
    #[serde(default)]
    #[schema(required)]
    pub metadata: Object,
    #[serde(default = "crate::model::now_ms")]
    #[schema(required)]
    pub created_at: u64,
    /// Only one that the caller gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<f32>>, nullable = false)]
    pub vector: Option<Numbers>,
    /// The model that was configured when `vector` was given. It is used under that model only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub vector_model: Option<String>,
}

/// An entry's message. The vector is little-endian floats in Base64: half the size of decimals.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    text: String,
    tags: Vec<String>,
    metadata: Object,
    vector: Option<String>,
    vector_model: Option<String>,
}

/// An edited entry's `meta`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    edited_at: u64,
}

impl Memory {
    pub fn read(entry: &Entry) -> Result<Self> {
        let damaged = || Error::Internal("a stored memory is damaged; delete it".into());
        let stored: Stored = serde_json::from_str(&entry.message()).map_err(|_| damaged())?;
        let vector = stored.vector.map(|text| STANDARD_NO_PAD.decode(text));
        let vector = vector.transpose().map_err(|_| damaged())?;
        Ok(Self {
            id: entry.id().into(),
            text: stored.text,
            tags: stored.tags,
            metadata: stored.metadata,
            created_at: entry.created_at,
            vector: vector.as_deref().map(Numbers::from_bytes),
            vector_model: stored.vector_model,
        })
    }

    pub fn dated(self, created_at: u64) -> Self {
        Self { created_at, ..self }
    }

    /// When the memory in `entry` was last saved, in milliseconds.
    pub fn saved_at(entry: &Entry) -> u64 {
        let edit = serde_json::from_str::<Edit>(&entry.meta());
        edit.map_or(entry.stamp().micros / 1000, |edit| edit.edited_at)
    }

    /// `edited_at` is for one that takes the place of another, and so keeps that one's stamp.
    pub fn draft(&self, edited_at: Option<u64>) -> Draft {
        let meta = edited_at.map(|edited_at| json::to_raw(&Edit { edited_at }));
        let encode = |numbers: &Numbers| STANDARD_NO_PAD.encode(numbers.to_bytes());
        let message = json::to_raw(&Stored {
            text: self.text.clone(),
            tags: self.tags.clone(),
            metadata: self.metadata.clone(),
            vector: self.vector.as_ref().map(encode),
            vector_model: self.vector_model.clone(),
        });
        Draft::new(Fields {
            id: Some(&self.id),
            created_at: Some(self.created_at),
            meta: meta.as_ref().map(|meta| meta.get()),
            message: message.get(),
            ..Fields::default()
        })
    }

    /// The caller's vector, if it can be compared with those of `model`.
    pub fn vector_under(&self, model: Option<&str>) -> Option<&Numbers> {
        (self.vector.as_ref()).filter(|_| self.vector_model.as_deref() == model)
    }
}

/// The metadata of a memory log.
#[derive(Default, Serialize, Deserialize)]
pub struct LogMetadata {
    /// The length of the first vector that was given with no model configured.
    pub dimensions: Option<usize>,
}

impl LogMetadata {
    pub fn of(record: &Record) -> Self {
        serde_json::from_str(record.metadata.as_str()).unwrap_or_default()
    }
}
