//! Media in messages: what they cost, and how they are shown.

use crate::support::*;

#[tokio::test]
async fn each_kind_of_linked_media_has_its_own_cost() {
    let backend = Backend::memory();
    let service = backend.start_with(&[
        ("MEDIA__LINKED_IMAGE_TOKENS", "100"),
        ("MEDIA__LINKED_AUDIO_TOKENS", "200"),
        ("MEDIA__LINKED_VIDEO_TOKENS", "300"),
        ("MEDIA__LINKED_DOCUMENT_TOKENS", "400"),
    ]);
    let messages = [
        json!({"type": "image_url", "image_url": {"url": "https://example.com/a"}}),
        json!({"type": "input_file", "file_url": "https://example.com/a.mp3?key=1"}),
        json!({"fileData": {"mimeType": "video/mp4", "fileUri": "gs://bucket/talk"}}),
        json!({"type": "file", "file": {"file_id": "file-1"}}),
    ]
    .map(|part| json!({"role": "user", "content": [part]}));
    service.create_chat(json!({"messages": messages})).await;
    let tokens = each(&service.transcript(CHAT).await, "/tokens");
    assert_eq!(tokens, json!([104, 204, 304, 404]));
}

#[tokio::test]
async fn an_outline_leaves_out_a_files_bytes_and_can_be_sent_back() {
    let backend = Backend::memory();
    let service = backend.start();
    let content = format!("Saved data:image/png;base64,{}", "A".repeat(400));
    let message = json!({"role": "tool", "tool_call_id": "a", "name": "draw", "content": content});
    service.create_chat(json!({"messages": [message]})).await;
    let page = service.get(&format!("{MESSAGES}?outline=true")).await.ok();
    let part = json!({"kind": "result", "tool": "draw", "text": "Saved data:image/png;base64,…"});
    let entries = &page["entries"];
    assert_eq!(
        entries[0]["outline"],
        json!({"role": "tool", "parts": [part]})
    );
    assert_eq!(entries[0]["message"], message);
    let written = service.put(MESSAGES, json!({"entries": entries})).await;
    assert_eq!(written.ok()["ids"], each(entries, "/id"));
}
