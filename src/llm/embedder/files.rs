//! A model's files: in a folder of the operator's, or fetched from the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio_util::io::StreamReader;

use super::local::BoxError;

pub const CONFIG: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";
pub const WEIGHTS: &str = "model.safetensors";
/// These two come with sentence-transformers models only.
pub const POOLING: &str = "1_Pooling/config.json";
pub const SENTENCE_CONFIG: &str = "sentence_bert_config.json";

/// Whether `name` has the form `owner/model`.
pub fn is_hub_name(name: &str) -> bool {
    let is_segment = |segment: &str| {
        segment.starts_with(|first: char| first.is_ascii_alphanumeric())
            && (segment.chars()).all(|next| next.is_ascii_alphanumeric() || "-_.".contains(next))
    };
    (name.split_once('/')).is_some_and(|(owner, model)| is_segment(owner) && is_segment(model))
}

/// The folder that holds the model `name`, after fetching it into `download_dir` if need be.
pub async fn folder(name: &str, download_dir: &Path) -> Result<PathBuf, BoxError> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    let folder = download_dir.join(name);
    // The weights come last, so with them the folder is whole.
    if folder.join(WEIGHTS).exists() {
        return Ok(folder);
    }
    tracing::info!(model = name, "downloading the embedding model");
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let client = (reqwest::Client::builder().read_timeout(Duration::from_secs(120))).build()?;
    for file in [CONFIG, TOKENIZER, POOLING, SENTENCE_CONFIG, WEIGHTS] {
        let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
        let answer = client.get(url).send().await?;
        if answer.status() == 404 && [POOLING, SENTENCE_CONFIG].contains(&file) {
            continue;
        }
        save(answer.error_for_status()?, &folder.join(file)).await?;
    }
    Ok(folder)
}

/// Writes under another name first: replicas may share the folder, and a download may break off.
async fn save(answer: reqwest::Response, path: &Path) -> Result<(), BoxError> {
    let folder = path.parent().expect("a model's files are in its folder");
    tokio::fs::create_dir_all(folder).await?;
    let (file, partial) = tempfile::NamedTempFile::new_in(folder)?.into_parts();
    let mut body = StreamReader::new(answer.bytes_stream().map_err(std::io::Error::other));
    tokio::io::copy(&mut body, &mut tokio::fs::File::from_std(file)).await?;
    Ok(partial.persist(path)?)
}
