//! A BERT sentence model, run on the CPU in this process.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use candle_core::{DType, Device, IndexOp, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};
use tokio::sync::SetOnce;

use super::{Failure, Model, files};

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

const LOAD_RETRY: Duration = Duration::from_secs(30);

pub struct Local(Arc<SetOnce<Arc<Bert>>>);

impl Local {
    /// Loads the model in the background, so that a slow or absent hub does not hold up chats.
    pub fn start(name: &str, download_dir: &Path) -> Result<Self, String> {
        if !Path::new(name).join(files::WEIGHTS).exists() && !files::is_hub_name(name) {
            return Err(format!(
                "embedding.model `{name}` is neither a hub name such as \
                 sentence-transformers/all-MiniLM-L6-v2 nor a folder with {}",
                files::WEIGHTS
            ));
        }
        let loaded = Arc::new(SetOnce::new());
        let (slot, name, download_dir) = (loaded.clone(), name.to_owned(), download_dir.to_owned());
        tokio::spawn(async move {
            while !slot.initialized() {
                match load(&name, &download_dir).await {
                    Ok(bert) => drop(slot.set(Arc::new(bert))),
                    Err(error) => {
                        tracing::error!(model = name, %error, "cannot load the embedding model");
                        tokio::time::sleep(LOAD_RETRY).await;
                    }
                }
            }
            tracing::info!(model = name, "the embedding model is ready");
        });
        Ok(Self(loaded))
    }
}

async fn load(name: &str, download_dir: &Path) -> Result<Bert, BoxError> {
    let folder = files::folder(name, download_dir).await?;
    tokio::task::spawn_blocking(|| Bert::read(folder)).await?
}

#[async_trait]
impl Model for Local {
    async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Failure> {
        let bert = self.0.wait().await.clone();
        let texts: Vec<String> = texts.iter().map(|&text| text.into()).collect();
        // One at a time: on a CPU, padding a batch costs more than batching saves.
        let work = move || texts.iter().map(|text| bert.embed(text)).collect();
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|panic| Err(BoxError::from(panic)))
            .map_err(|error| Failure::InProcess(error.to_string()))
    }
}

struct Bert {
    model: BertModel,
    tokenizer: Tokenizer,
    /// Whether the first token's state is the embedding, rather than the mean of all.
    pools_first: bool,
}

impl Bert {
    fn read(folder: PathBuf) -> Result<Self, BoxError> {
        let read = |file: &str| {
            std::fs::read(folder.join(file)).map_err(|error| format!("{file}: {error}"))
        };
        let setting = |file: &str, key: &str| -> Option<Value> {
            let settings: Value = serde_json::from_slice(&read(file).ok()?).ok()?;
            settings.get(key).cloned()
        };
        if setting(files::CONFIG, "model_type") != Some("bert".into()) {
            return Err(
                "only BERT models run in process; serve others at embedding.base_url".into(),
            );
        }
        let config: Config = serde_json::from_slice(&read(files::CONFIG)?)?;
        let trained_length = setting(files::SENTENCE_CONFIG, "max_seq_length")
            .and_then(|length| length.as_u64())
            .map_or(usize::MAX, |length| length as usize);
        let mut tokenizer = Tokenizer::from_bytes(read(files::TOKENIZER)?)?;
        tokenizer.with_padding(None);
        tokenizer.with_truncation(Some(TruncationParams {
            max_length: trained_length.min(config.max_position_embeddings),
            ..TruncationParams::default()
        }))?;
        let weights =
            VarBuilder::from_buffered_safetensors(read(files::WEIGHTS)?, DType::F32, &Device::Cpu)?;
        Ok(Self {
            model: BertModel::load(weights, &config)?,
            tokenizer,
            pools_first: setting(files::POOLING, "pooling_mode_cls_token") == Some(true.into()),
        })
    }

    fn embed(&self, text: &str) -> Result<Vec<f32>, BoxError> {
        let tokens = self.tokenizer.encode_fast(text, true)?;
        let ids = Tensor::new(tokens.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let states = self.model.forward(&ids, &ids.zeros_like()?, None)?.i(0)?;
        let pooled = match self.pools_first {
            true => states.i(0)?,
            false => states.mean(0)?,
        };
        Ok(pooled.to_vec1()?)
    }
}
