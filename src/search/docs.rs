//! Reading a log's entries as the texts to search and embed.

use serde::Deserialize;

use super::index::Doc;
use crate::cpu::compute;
use crate::llm::embedder::Embedder;
use crate::message;
use crate::model::{Entry, LogKind, Memory, Numbers, message_bytes};

/// The docs of those entries that hold any text.
pub async fn docs(kind: LogKind, entries: Vec<Entry>, embedder: Option<&Embedder>) -> Vec<Doc> {
    let model = embedder.map(|it| it.name.clone());
    let bytes = message_bytes(&entries);
    let read = move || -> Vec<Doc> {
        let doc = |entry: &Entry| match kind {
            LogKind::Memories => memory_doc(entry, model.as_deref()),
            LogKind::Chat => message_doc(entry),
        };
        entries.iter().filter_map(doc).collect()
    };
    let mut docs = compute(bytes, read).await;
    for doc in &mut docs {
        (doc.vector).take_if(|vector| embedder.is_some_and(|embedder| !embedder.fits(vector)));
    }
    docs
}

fn message_doc(entry: &Entry) -> Option<Doc> {
    #[derive(Deserialize)]
    struct Author {
        role: String,
        name: Box<str>,
    }
    let message = entry.message();
    let text = Some(message::text(&message)).filter(|text| !text.trim().is_empty())?;
    let author = (message.contains(r#""name":"#))
        .then(|| serde_json::from_str::<Author>(&message).ok())
        .flatten()
        .filter(|author| matches!(&*author.role, "user" | "assistant"));
    Some(Doc {
        seq: entry.seq,
        id: entry.id().into(),
        text: text.into(),
        created_at: entry.created_at,
        name: author.map(|author| author.name),
        ..Doc::default()
    })
}

fn memory_doc(entry: &Entry, model: Option<&str>) -> Option<Doc> {
    let memory = Memory::read(entry).ok()?;
    Some(Doc {
        seq: entry.seq,
        vector: memory.vector_under(model).map(Numbers::direction),
        id: memory.id.into(),
        text: memory.text.into(),
        created_at: memory.created_at,
        name: None,
        tags: memory.tags.into(),
    })
}
