//! Turning texts into vectors, by a server or by a model in this process.

#[cfg(feature = "local-embeddings")]
mod files;
#[cfg(feature = "local-embeddings")]
mod local;
mod remote;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;

use super::Failure;
use super::endpoint::Endpoint;
use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::model::{Numbers, Vector};

/// A refused text is halved until it is this short; by then its length is not the cause.
const MIN_CUT_BYTES: usize = 128;

/// Each field is described in `config/default.toml`.
#[derive(Clone, Deserialize)]
pub struct Settings {
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub api_key: Option<String>,
    pub batch_size: NonZeroUsize,
    pub max_text_bytes: NonZeroUsize,
    pub timeout_seconds: u64,
    pub query_timeout_ms: u64,
    pub download_dir: PathBuf,
}

#[async_trait]
trait Model: Send + Sync {
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure>;
}

pub struct Embedder {
    model: Box<dyn Model>,
    pub name: String,
    pub settings: Settings,
    /// Of the last answer; 0 before the first.
    dimensions: AtomicUsize,
}

impl Embedder {
    /// `None` if no model is named.
    pub fn new(settings: &Settings) -> Result<Option<Self>> {
        let Some(name) = &settings.model else {
            return match settings.base_url {
                Some(_) => Err(Error::invalid(
                    "embedding.base_url is set: set embedding.model too",
                )),
                None => Ok(None),
            };
        };
        let model: Box<dyn Model> = match &settings.base_url {
            Some(url) => {
                let key = settings.api_key.as_deref().unwrap_or_default();
                let endpoint = Endpoint::new(
                    "embedding",
                    url,
                    "embeddings",
                    key,
                    settings.timeout_seconds,
                )?;
                Box::new(remote::Remote {
                    endpoint,
                    model: name.clone(),
                })
            }
            #[cfg(feature = "local-embeddings")]
            None => {
                Box::new(local::Local::start(name, &settings.download_dir).map_err(Error::Invalid)?)
            }
            #[cfg(not(feature = "local-embeddings"))]
            None => {
                return Err(Error::invalid(
                    "this build cannot run embedding.model itself: set \
                     embedding.base_url, or build with `--features local-embeddings`",
                ));
            }
        };
        Ok(Some(Self {
            model,
            name: name.clone(),
            settings: settings.clone(),
            dimensions: AtomicUsize::new(0),
        }))
    }

    /// The length of the model's vectors, once it has given one.
    pub fn dimensions(&self) -> Option<usize> {
        Some(self.dimensions.load(Relaxed)).filter(|&known| known > 0)
    }

    pub async fn learn_dimensions(&self) -> Result<usize, Failure> {
        if self.dimensions().is_none() {
            self.probe().await?;
        }
        Ok(self.dimensions.load(Relaxed))
    }

    /// Refuses a caller's vector whose length is not the model's, if the model can be asked.
    pub async fn check_length(&self, vector: &Numbers) -> Result<()> {
        let dimensions = self.promptly(self.learn_dimensions()).await.ok();
        vector.check_length(dimensions, Some(&self.name))
    }

    /// Whether `vector` can be the model's, as far as is known. A server may change its model and
    /// keep the name.
    pub fn fits(&self, vector: &Vector) -> bool {
        let length = vector.dimensions();
        length == 0 || self.dimensions().is_none_or(|known| known == length)
    }

    /// The form in which the vector of `text` is stored.
    pub fn encode(&self, text: &str, vector: &Vector) -> Bytes {
        self.tag(text)
            .into_iter()
            .chain(vector.to_bytes())
            .collect()
    }

    /// The stored vector, if this model made it of this text.
    pub fn decode(&self, text: &str, stored: &[u8]) -> Option<Vector> {
        let vector = Vector::from_bytes(stored.strip_prefix(&self.tag(text))?);
        self.fits(&vector).then_some(vector)
    }

    fn tag(&self, text: &str) -> [u8; 8] {
        let (mut hasher, mut tag) = (blake3::Hasher::new(), [0; 8]);
        hasher.update(self.name.as_bytes()).update(&[0]);
        hasher.update(self.cut(text).as_bytes());
        hasher.finalize_xof().fill(&mut tag);
        tag
    }

    /// As much of `text` as the model is shown.
    pub fn cut<'a>(&self, text: &'a str) -> &'a str {
        let text = text.trim_start();
        &text[..text.floor_char_boundary(self.settings.max_text_bytes.get())]
    }

    /// Gives up on `work` once a caller has waited long enough.
    pub async fn promptly<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let patience = Duration::from_millis(self.settings.query_timeout_ms);
        let late = |_| Failure::TimedOut("embedding.query_timeout_ms".into());
        tokio::time::timeout(patience, work).await.map_err(late)?
    }

    /// Embeds a text that any working model takes.
    pub async fn probe(&self) -> Result<(), Failure> {
        self.call(&["hello"]).await.map(drop)
    }

    /// A vector for each text: the empty one if the model will never take the text, and `None` if
    /// it may later. One such text does not hold up the others.
    pub async fn embed(&self, texts: &[&str]) -> Result<Vec<Option<Vector>>, Failure> {
        let texts = Vec::from_iter(texts.iter().map(|text| self.cut(text)));
        match self.call(&texts).await {
            // A wrong model name is refused in the same way as a text that is too long.
            Err(failure) if input_may_be_at_fault(&failure) => self.probe().await?,
            answer => return Ok(answer?.into_iter().map(Some).collect()),
        }
        let mut vectors = Vec::with_capacity(texts.len());
        let mut parts = vec![&texts[..]];
        while let Some(part) = parts.pop() {
            if let [text] = part {
                vectors.push(self.embed_longest_start(text).await?);
                continue;
            }
            match self.call(part).await {
                Err(failure) if input_may_be_at_fault(&failure) => {
                    let (first, second) = part.split_at(part.len() / 2);
                    parts.extend([second, first]);
                }
                answer => vectors.extend(answer?.into_iter().map(Some)),
            }
        }
        Ok(vectors)
    }

    async fn embed_longest_start(&self, mut text: &str) -> Result<Option<Vector>, Failure> {
        loop {
            match self.call(&[text]).await {
                Err(failure) if input_may_be_at_fault(&failure) && text.len() > MIN_CUT_BYTES => {
                    text = &text[..text.floor_char_boundary(text.len() / 2)];
                }
                Err(failure) if input_may_be_at_fault(&failure) => {
                    return Ok(failure.input_may_be_too_long().then(Vector::default));
                }
                answer => return Ok(answer?.pop()),
            }
        }
    }

    async fn call(&self, texts: &[&str]) -> Result<Vec<Vector>, Failure> {
        let call = self.model.embed(texts);
        let answer = METRICS.model_call("embedding", call).await?;
        let dimensions = answer.first().map_or(0, Vec::len);
        let is_sound = |numbers: &Vec<f32>| {
            numbers.len() == dimensions && numbers.iter().all(|number| number.is_finite())
        };
        if answer.len() != texts.len() || dimensions == 0 || !answer.iter().all(is_sound) {
            return Err(Failure::Malformed);
        }
        self.dimensions.store(dimensions, Relaxed);
        Ok(answer.iter().map(|numbers| Vector::new(numbers)).collect())
    }
}

/// Whether a text may be what the server refused. llama.cpp and Ollama answer 500 to a long one.
fn input_may_be_at_fault(failure: &Failure) -> bool {
    matches!(
        failure,
        Failure::Refused {
            status: 400 | 413 | 422 | 500,
            ..
        }
    )
}
