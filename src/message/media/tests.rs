use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::{Value, json};

use super::*;
use crate::message::{Change, Facts, MESSAGE_TOKENS, analyze, count_tokens, rewrite};

/// What a 1024 × 768 image costs: 37 patches by 28.
const SCREENSHOT: u32 = 1036;

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
}

fn png(width: u32, height: u32) -> Vec<u8> {
    let start = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    [
        &start[..],
        &width.to_be_bytes(),
        &height.to_be_bytes(),
        &noise(9000),
    ]
    .concat()
}

/// 8,000 samples a second, of one byte each.
fn wav(seconds: u32) -> Vec<u8> {
    let (bytes, rate) = (8000 * seconds, 8000u32.to_le_bytes());
    let format = [
        &b"fmt \x10\0\0\0\x01\0\x01\0"[..],
        &rate,
        &rate,
        b"\x01\0\x08\0",
    ]
    .concat();
    let data = [&b"data"[..], &bytes.to_le_bytes(), &noise(bytes as usize)].concat();
    [
        &b"RIFF"[..],
        &(36 + bytes).to_le_bytes(),
        b"WAVE",
        &format,
        &data,
    ]
    .concat()
}

/// Frames of 1,152 samples at 48 kHz and 32 kbit/s.
fn mp3(seconds: usize) -> Vec<u8> {
    [&[0xff, 0xfb, 0x14, 0xc0][..], &[0; 92]]
        .concat()
        .repeat(seconds * 48_000 / 1152)
}

fn page_tree(pages: usize) -> String {
    let page = "2 0 obj <</Parent 1 0 R /Type /Page>> endobj\n";
    format!(
        "1 0 obj <</Count {pages}/Type/Pages>> endobj\n{}",
        page.repeat(pages)
    )
}

fn pdf(objects: &str) -> Vec<u8> {
    format!("%PDF-1.4\n{objects}%%EOF").into()
}

fn compressed_pdf(objects: &[u8]) -> Vec<u8> {
    let start = b"%PDF-1.5\n9 0 obj <</Type/ObjStm/Filter/FlateDecode>>\nstream\r\n";
    let mut deflater = ZlibEncoder::new(start.to_vec(), Compression::fast());
    deflater.write_all(objects).unwrap();
    [&deflater.finish().unwrap()[..], b"\nendstream endobj"].concat()
}

fn tokens(message: &Value) -> u32 {
    analyze(&message.to_string()).tokens - MESSAGE_TOKENS
}

fn sent(part: Value) -> Value {
    json!({"role": "user", "content": [part]})
}

fn returned(output: impl ToString) -> Value {
    json!({"role": "tool", "tool_call_id": "a", "content": output.to_string()})
}

fn file_tokens(media_type: &str, file: &[u8]) -> u32 {
    let url = format!("data:{media_type};base64,{}", STANDARD.encode(file));
    tokens(&sent(
        json!({"type": "file", "mediaType": media_type, "url": url}),
    ))
}

/// The cost is `media`, and that of the few words around it.
#[track_caller]
fn assert_costs(message: &Value, media: u32) {
    let (tokens, shown) = (tokens(message), message.to_string());
    let shown = without_base64(shown.into());
    assert!((media..media + 70).contains(&tokens), "{tokens}: {shown}");
}

#[test]
fn the_costs_in_use_without_settings_are_the_default_ones() {
    assert_eq!(crate::samples::config("").media, MediaCosts::DEFAULT);
}

#[test]
fn an_image_costs_by_its_pixels() {
    for (width, height, cost) in [
        (1024, 768, SCREENSHOT),
        (960, 540, 700),
        (1, 1, 85),
        (8000, 6000, 4784),
        (25_760, 280, 92),
        (0, 10, 1000),
        (u32::MAX, u32::MAX, 1000),
    ] {
        assert_eq!(file_tokens("image/png", &png(width, height)), cost);
    }
}

#[test]
fn an_image_costs_the_same_wherever_it_lies() {
    for (file, cost) in [(png(1024, 768), SCREENSHOT), (noise(9000), 1000)] {
        let data = STANDARD.encode(&file);
        let url = format!("data:image/png;base64,{data}");
        let claude = json!({"type": "image", "source": {"type": "base64", "data": data}});
        let mcp = json!({"content": [{"type": "image", "data": data, "mimeType": "image/png"}]});
        let gemini =
            json!({"inlineData": {"mimeType": "image/png", "data": URL_SAFE.encode(&file)}});
        let bedrock = json!({"image": {"format": "png", "source": {"bytes": data}}});
        let ui = json!({"type": "dynamic-tool", "toolName": "look", "state": "output-available", "output": mcp});
        let response =
            json!({"functionResponse": {"name": "look", "response": {}, "parts": [gemini]}});
        let lines = data.as_bytes().chunks(76).map(String::from_utf8_lossy);
        let wrapped = Vec::from_iter(lines).join("\n");
        for message in [
            sent(json!({"type": "image_url", "image_url": {"url": url}})),
            sent(json!({"type": "image", "base64": data, "mime_type": "image/png"})),
            sent(json!({"kind": "binary", "media_type": "image/png", "data": data})),
            sent(json!({"type": "tool_result", "content": [claude, {"type": "browser_state"}]})),
            sent(json!({"toolResult": {"toolUseId": "a", "content": [bedrock]}})),
            sent(claude),
            sent(bedrock),
            json!({"role": "user", "parts": [gemini]}),
            json!({"role": "user", "parts": [response]}),
            json!({"role": "assistant", "parts": [ui]}),
            json!({"role": "user", "content": "What is it?", "images": [data]}),
            json!({"role": "user", "content": format!("What is ![this]({url})?")}),
            json!({"type": "function_call_output", "output": [{"type": "input_image", "image_url": url}]}),
            json!({"type": "image_generation_call", "result": data}),
            json!({"type": "tool", "data": {"tool_call_id": "a", "content": [mcp], "artifact": mcp}}),
            json!({"from": "nowhere", "picture": url}),
            returned(&mcp),
            returned(mcp.to_string().replace('/', r"\/")),
            returned(json!({"result": mcp.to_string()})),
            returned(json!({"screenshot": wrapped})),
            returned(format!("{{'ok': True, 'image': '{data}'}}")),
            returned((0..30).fold(json!(url), |inner, _| json!([inner]))),
        ] {
            assert_costs(&message, cost);
        }
    }
}

#[test]
fn a_pdf_costs_by_its_pages() {
    let edited = page_tree(3) + "2 0 obj <</Type/Page>> endobj <</Type/PageLabel>>";
    let claims_more = page_tree(2) + "<</Type/Outlines/Count 4000000000>>";
    for (file, pages) in [
        (pdf(&page_tree(20)), 20),
        (compressed_pdf(page_tree(20).as_bytes()), 20),
        (pdf(&edited), 3),
        (pdf(&claims_more), 2),
    ] {
        assert_eq!(file_tokens("application/pdf", &file), pages * 2250);
        assert_eq!(file_tokens("application/octet-stream", &file), pages * 2250);
    }
    assert_costs(&returned(STANDARD.encode(pdf(&page_tree(20)))), 45_000);
}

#[test]
fn a_pdf_is_inflated_no_further_than_its_size_warrants() {
    let padded = [&vec![b' '; 1 << 20][..], page_tree(1).as_bytes()].concat();
    assert_eq!(pdf::pages(&compressed_pdf(&padded)), None);
}

#[test]
fn a_sound_costs_by_its_length() {
    assert_eq!(file_tokens("audio/wav", &wav(10)), 320);
    assert!((1900..=1930).contains(&file_tokens("audio/mpeg", &mp3(60))));
    let audio = json!({"data": STANDARD.encode(wav(2)), "format": "wav"});
    assert_costs(
        &sent(json!({"type": "input_audio", "input_audio": audio})),
        64,
    );
    assert_costs(&returned(json!({"said": audio})), 64);
}

#[test]
fn a_video_costs_by_its_length_if_its_size_bears_that_out() {
    for (ticks, cost) in [(6000u32, 2630), (u32::MAX, 1000)] {
        let header = [
            &b"mvhd"[..],
            &[0; 12],
            &600u32.to_be_bytes(),
            &ticks.to_be_bytes(),
        ];
        let start = b"\0\0\0\x10ftypmp42\0\0\0\0".to_vec();
        let file = [start, header.concat(), noise(9000)].concat();
        assert_eq!(file_tokens("video/mp4", &file), cost);
    }
}

#[test]
fn a_text_file_costs_its_text_and_an_unreadable_file_its_size() {
    let table = "city,rain\nOslo,12\n";
    assert_eq!(
        file_tokens("text/csv", table.as_bytes()),
        count_tokens(table)
    );
    assert_eq!(file_tokens("application/zip", &noise(60_000)), 2000);
    assert_eq!(file_tokens("video/mp4", &noise(30_000)), 1000);
    assert_eq!(file_tokens("audio/webm", &noise(640_000)), 1280);
}

#[test]
fn a_damaged_file_gets_a_count_in_proportion_to_its_size() {
    let mut random = fastrand::Rng::with_seed(2);
    let starts: [&[u8]; 7] = [
        b"\xff\xd8\xff\xe0",
        b"\0\0\0\x10ftypheic\0\0\0\0\0\0\0\x40meta",
        b"\0\0\0\x10ftypM4A \0\0\0\0\0\0\0\x40moov",
        b"RIFF\0\0\0\0WEBPVP8X",
        b"OggS",
        b"fLaC",
        b"ID3\x04",
    ];
    let files = [wav(1), mp3(1), png(9, 9), compressed_pdf(b"/Type/Page ")];
    for file in files
        .into_iter()
        .chain(starts.map(|it| [it, &[0; 200]].concat()))
    {
        for _ in 0..200 {
            let mut file = file[..random.usize(1..=file.len().min(400))].to_vec();
            for _ in 0..3 {
                let at = random.usize(..file.len().min(64));
                file[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
            }
            assert!(MediaCosts::DEFAULT.inline(&file, Some(Medium::Audio)) <= 4784);
        }
    }
}

#[test]
fn signatures_and_ciphertext_cost_nothing() {
    for bytes in [33, 12_000] {
        let secret = STANDARD.encode(noise(bytes));
        let found = json!({"type": "web_search_result", "encrypted_content": secret});
        for message in [
            json!({"role": "model", "parts": [{"toolResponse": {}, "thoughtSignature": secret}]}),
            json!({"type": "compaction", "encrypted_content": secret}),
            json!({"role": "assistant", "content": [{"type": "new_result", "content": [found]}]}),
            json!({"role": "assistant", "content": [{"reasoningContent": {"redactedContent": secret}}]}),
            returned(json!({"inner": found.to_string()})),
        ] {
            assert_costs(&message, 0);
        }
    }
}

#[test]
fn text_that_only_resembles_base64_is_counted() {
    for said in [
        "ACGT".repeat(200),
        "9f86d081884c7d65".repeat(40),
        "3141592653".repeat(50),
        "src/main/Component2/".repeat(40),
        "dQw4w9WgXcQ\n".repeat(60),
        "=".repeat(400),
        json!({"cipher": "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}).to_string(),
        "缓存为什么失效".repeat(60),
        json!({"signature": "fn main(arguments: Vec<String>) -> Result<(), Error>"}).to_string(),
    ] {
        assert_eq!(tokens(&returned(&said)), count_tokens(&said), "{said}");
    }
}

#[test]
fn a_link_is_a_medium_in_an_attachment_and_text_in_a_tools_records() {
    let url = "https://example.com/a";
    for part in [
        json!({"type": "video_url", "video_url": {"url": url}}),
        json!({"type": "document_url", "document_url": url}),
        json!({"type": "file", "file": {"file_id": "file-1"}}),
        json!({"video": {"source": {"s3Location": {"uri": "s3://a/b"}}}}),
        json!({"type": "tool_result", "content": [{"type": "image", "source": {"url": url}}, {"type": "new"}]}),
    ] {
        assert_costs(&sent(part), 1000);
    }
    let records = json!([
        {"type": "file", "name": "a.png", "url": url},
        {"mimeType": "image/png", "id": "7", "image_url": url, "image": {"url": url}},
    ]);
    let response = json!({"functionResponse": {"name": "list", "response": records}});
    assert_eq!(tokens(&sent(response)), count_tokens(&records.to_string()));
    let source = json!({"type": "text", "media_type": "text/plain", "data": "Rain"});
    assert_eq!(
        tokens(&sent(json!({"type": "document", "source": source}))),
        1
    );
}

#[test]
fn a_result_is_clipped_to_its_words_and_its_media_go() {
    let data = STANDARD.encode(png(1024, 768));
    let message = returned(json!({"image": data, "title": "Login"})).to_string();
    let clipped = rewrite(&message, [(0, Change::Clip(50))].into_iter());
    assert!(clipped.contains("Login") && !clipped.contains(&data[..20]));

    let beside = json!({"role": "tool", "tool_call_id": "a", "content": "shot", "images": [data]});
    let facts = analyze(&beside.to_string()).facts;
    assert!(!Facts::read(&facts).parts().next().unwrap().clippable);

    let parts = json!([{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]);
    let message = sent(json!({"functionResponse": {"response": {}, "parts": parts}}));
    let facts = analyze(&message.to_string()).facts;
    let result = Facts::read(&facts).parts().next().unwrap();
    assert!(result.tokens > 1000 && result.clippable);
    let clipped = rewrite(&message.to_string(), [(0, Change::Clip(50))].into_iter());
    assert!(!clipped.contains("AAAA"), "{clipped}");
}
