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

use crate::metrics::METRICS;
use crate::model::vector::Vector;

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

/// Why a model gave no vectors. Neither holds any of the text.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// It answered with an error that the input may have caused.
    #[error("the embeddings server answered {0}")]
    Refused(reqwest::StatusCode),
    #[error("{0}")]
    Unavailable(String),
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
    /// `None` if no model is named. The error is for the operator.
    pub fn new(settings: &Settings) -> Result<Option<Self>, String> {
        let Some(name) = &settings.model else {
            return match settings.base_url {
                Some(_) => Err("embedding.base_url is set: set embedding.model too".into()),
                None => Ok(None),
            };
        };
        let model: Box<dyn Model> = match &settings.base_url {
            Some(url) => Box::new(remote::Remote::new(url, name, settings)?),
            #[cfg(feature = "local-embeddings")]
            None => Box::new(local::Local::start(name, &settings.download_dir)?),
            #[cfg(not(feature = "local-embeddings"))]
            None => {
                return Err("this build cannot run embedding.model itself: set \
                     embedding.base_url, or build with `--features local-embeddings`"
                    .into());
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

    /// Whether `vector` can be the model's, as far as is known. A server may change its model and
    /// keep the name.
    pub fn fits(&self, vector: &Vector) -> bool {
        let length = vector.dimensions();
        length == 0 || self.dimensions().is_none_or(|known| known == length)
    }

    /// The form in which the vector of `text` is stored.
    pub fn seal(&self, text: &str, vector: &Vector) -> Bytes {
        self.tag(text)
            .into_iter()
            .chain(vector.to_bytes())
            .collect()
    }

    /// The stored vector, if this model made it of this text.
    pub fn unseal(&self, text: &str, stored: &[u8]) -> Option<Vector> {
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
        let late = |_| Failure::Unavailable("the embedding model did not answer in time".into());
        tokio::time::timeout(patience, work).await.map_err(late)?
    }

    /// Embeds a text that any working model takes.
    async fn probe(&self) -> Result<(), Failure> {
        self.call(&["hello"]).await.map(drop)
    }

    /// A vector for each text: the empty one if the model will never take the text, and `None` if
    /// it may later. One such text does not hold up the others.
    pub async fn embed(&self, texts: &[&str]) -> Result<Vec<Option<Vector>>, Failure> {
        let texts = Vec::from_iter(texts.iter().map(|text| self.cut(text)));
        match self.call(&texts).await {
            // A wrong model name is refused in the same way as a text that is too long.
            Err(Failure::Refused(_)) => self.probe().await?,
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
                Err(Failure::Refused(_)) => {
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
                Err(Failure::Refused(_)) if text.len() > MIN_CUT_BYTES => {
                    text = &text[..text.floor_char_boundary(text.len() / 2)];
                }
                Err(Failure::Refused(status)) => {
                    return Ok(status.is_client_error().then(Vector::default));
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
            let cause = "the model did not give one finite vector of one length for each text";
            return Err(Failure::Unavailable(cause.into()));
        }
        self.dimensions.store(dimensions, Relaxed);
        Ok(answer.iter().map(|numbers| Vector::new(numbers)).collect())
    }
}
