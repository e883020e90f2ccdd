use crate::support::*;

on_every_store!(
    a_malformed_session_costs_no_other,
    the_same_file_twice_makes_no_copies,
    the_one_document_form_is_unwrapped,
    a_long_session_lands_whole_or_not_at_all,
    seqs_far_apart_are_kept_and_can_be_removed,
);

fn counts(report: &Value) -> Value {
    json!([report["imported"], report["skipped"], report["failed"]])
}

fn line(id: &str) -> String {
    json!({"id": id, "state": "open", "messages": [user(id)]}).to_string()
}

async fn a_malformed_session_costs_no_other(backend: &Backend) {
    let service = backend.start();
    for (broken, cause) in [
        (
            r#"{"id":"b","messages":[{"role":"user","content":"cut"#,
            "not valid JSON",
        ),
        (r#"{"id":"b","messages":["#, "not valid JSON"),
        (r#"{"id":"b","messages":[{},"text"]}"#, "`messages[1]`"),
        (r#"{"id":"b","messages":7}"#, "must be an array"),
        (
            r#"{"id":"b","messages":[],"createdAt":"01/02/2024"}"#,
            "`createdAt`",
        ),
        (r#"{"id":"b","chat_messages":[]}"#, "no session"),
        (
            r#"{"id":"b","format":"threadkeep.session","entries":[],"state":{"dropped":{"messages":1,"tokens":18446744073709551615}}}"#,
            "`state`",
        ),
    ] {
        let file = [&line("a"), broken, &line("c")].join("\n");
        let path = format!("{IMPORT}?onConflict=replace");
        let report = service.post(&path, file).await.ok();
        assert_eq!(counts(&report), json!([2, 0, 1]), "{broken}");
        let failure = &report["results"][1];
        assert_eq!(
            (&failure["sessionId"], &failure["line"]),
            (&json!("b"), &json!(2))
        );
        assert!(
            failure["error"]["detail"].as_str().unwrap().contains(cause),
            "{failure}"
        );
    }
    let listed = service.get(SESSIONS).await.ok();
    assert_eq!(listed["sessions"].as_array().unwrap().len(), 2);
}

async fn the_same_file_twice_makes_no_copies(backend: &Backend) {
    let service = backend.start();
    let items =
        json!([{"id": "a", "messages": [user(1)]}, [user(2)], [user(2)], {"messages": [user(3)]}]);
    let report = service.post(IMPORT, &items).await.ok();
    assert_eq!(counts(&report), json!([4, 0, 0]));
    let lines = Vec::from_iter(items.as_array().unwrap().iter().map(Value::to_string));
    let utf16 = format!("\u{feff}{items:#}");
    for file in [
        format!("{items:#}").into_bytes(),
        format!("\u{feff}{}\r\n", lines.join("\r\n\r\n")).into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let again = service
            .try_send("POST", IMPORT, &[], file)
            .await
            .unwrap()
            .ok();
        assert_eq!(counts(&again), json!([0, 4, 0]));
    }
    let changed = [
        line("a"),
        json!({"id": "a", "messages": [user("last")]}).to_string(),
    ];
    let path = format!("{IMPORT}?onConflict=replace");
    service.post(&path, changed.join("\n")).await.ok();
    assert_eq!(
        service.contents(&format!("{SESSIONS}/a")).await,
        json!(["last"])
    );
}

async fn the_one_document_form_is_unwrapped(backend: &Backend) {
    let service = backend.start();
    let file = r#"{"sessionId": "chat", "userId": "grace", "title": "缓存",
        "createdAt": 1712000000000, "lastActiveAt": "2024-04-01T19:34:50Z",
        "memory": {"summary": "so far", "metadata": {"z": 1.0, "tags": ["support"]}, "messages": [
            {"id": "m", "role": "user", "content": "a\u0000 \ud83d", "createdAt": 1712000030000},
            {"id": "m", "role": "assistant", "createdAt": "2024-04-01T19:34:50.000Z", "n": 1e3}]}}"#;
    assert_eq!(
        counts(&service.post(IMPORT, file).await.ok()),
        json!([1, 0, 0])
    );
    let answer = service.get(&format!("{CHAT}?touch=false")).await;
    for verbatim in [
        r#""metadata":{"z":1.0,"tags":["support"]}"#,
        r#""message":{"role":"user","content":"a\u0000 \ufffd"}"#,
        r#""message":{"role":"assistant","n":1e3}"#,
    ] {
        assert!(answer.text.contains(verbatim), "{}", answer.text);
    }
    let session = answer.ok();
    assert_eq!(
        session["summary"],
        json!({"text": "so far", "throughSeq": 0})
    );
    assert_eq!(session["lastActiveAt"], 1_712_000_090_000u64);
    assert_eq!(
        each(&session["entries"], "/createdAt"),
        json!([1_712_000_030_000u64, 1_712_000_090_000u64])
    );
    assert_eq!(session["entries"][0]["id"], "m");
    assert_ne!(session["entries"][1]["id"], "m");
    let six_days_on = threadkeep::model::now_ms() + 6 * 86_400_000;
    assert!(session["expiresAt"].as_u64().unwrap() > six_days_on);
    let foreign = service.get("/v1/users/grace/sessions/chat").await;
    foreign.problem(404, "session_not_found");
}

async fn a_long_session_lands_whole_or_not_at_all(backend: &Backend) {
    let service = backend.start_with(&[("LIMITS__MAX_SESSION_MESSAGES", "9000")]);
    let mut messages = Vec::from_iter((0..9000).map(user));
    let import = async |messages: &[Value]| {
        let file = json!({"id": "chat", "messages": messages});
        service.post(IMPORT, file).await.ok()["results"][0].clone()
    };
    let too_many = [&messages[..], &[user("more")]].concat();
    assert_eq!(import(&too_many).await["error"]["code"], "session_full");
    messages[8999] = json!(null);
    assert_eq!(import(&messages).await["status"], "failed");
    service.get(CHAT).await.problem(404, "session_not_found");
    messages[8999] = user(8999);
    assert_eq!(import(&messages).await["status"], "imported");
    assert_eq!(
        service.contents(CHAT).await,
        each(&json!(messages), "/content")
    );
}

async fn seqs_far_apart_are_kept_and_can_be_removed(backend: &Backend) {
    let service = backend.start();
    let entries = [3, 5, 2_000_000_000]
        .map(|seq| json!({"id": format!("m{seq}"), "seq": seq, "message": user(seq)}));
    service
        .post(IMPORT, json!({"id": "chat", "entries": entries}))
        .await
        .ok();
    assert_eq!(
        each(&service.transcript(CHAT).await, "/seq"),
        json!([3, 5, 2_000_000_000])
    );
    service.delete(&format!("{MESSAGES}?from=m5")).await.ok();
    assert_eq!(service.contents(CHAT).await, json!(["3"]));
}

#[tokio::test]
async fn a_chatgpt_export_gives_the_branch_that_was_shown() {
    let backend = Backend::memory();
    let service = backend.start();
    let node = |id: &str, parent: &str, role: &str, parts: Value| {
        json!({"id": id, "parent": parent, "message": {"id": id, "author": {"role": role},
            "create_time": 1_712_000_001.123, "recipient": if id == "call" { "python" } else { "all" },
            "content": {"content_type": "text", "parts": parts}, "metadata": {}}})
    };
    let image = json!({"content_type": "image_asset_pointer", "asset_pointer": "file-service://f"});
    let mut mapping = json!({
        "root": {"id": "root", "parent": null, "message": null},
        "system": node("system", "root", "system", json!([""])),
        "ask": node("ask", "system", "user", json!([image, "what is this?"])),
        "first": node("first", "ask", "assistant", json!(["regenerated away"])),
        "call": node("call", "ask", "assistant", json!(["print(1)"])),
        "result": node("result", "call", "tool", json!(["1"])),
        "answer": node("answer", "result", "assistant", json!(["a cat"])),
    });
    let conversation = |id: &str, mapping: &Value| {
        json!({"title": "Cats", "create_time": 1_712_000_000.5, "update_time": 1_712_000_090.0,
            "conversation_id": id, "id": id, "current_node": "answer", "mapping": mapping})
    };
    let whole = conversation("chat", &mapping);
    mapping["root"]["parent"] = json!("answer");
    let file = json!([conversation("loop", &mapping), whole]);
    assert_eq!(
        counts(&service.post(IMPORT, file).await.ok()),
        json!([1, 0, 1])
    );
    let session = service.get(CHAT).await.ok();
    assert_eq!(texts(&session), json!(["what is this?", "a cat"]));
    assert_eq!(
        json!([
            session["title"],
            session["createdAt"],
            session["lastActiveAt"]
        ]),
        json!(["Cats", 1_712_000_000_500u64, 1_712_000_090_000u64])
    );
    let first = &session["entries"][0];
    assert_eq!(
        json!([
            first["id"],
            first["createdAt"],
            first["meta"]["attachments"]
        ]),
        json!(["ask", 1_712_000_001_123u64, ["file-service://f"]])
    );
}

#[tokio::test]
async fn a_wrong_file_is_refused_with_its_cause() {
    let backend = Backend::memory();
    let service = backend.start_with(&[("LIMITS__MAX_IMPORT_BYTES", "100000")]);
    let zip = service.post(IMPORT, "PK\u{3}\u{4}…").await;
    assert!(zip.problem(400, "invalid_request").contains("unpack"));
    let large = service.post(IMPORT, " ".repeat(100_001)).await;
    large.problem(413, "body_too_large");
    let ownerless = service.post("/v1/users/anonymous/import", line("a")).await;
    ownerless.problem(400, "invalid_request");
    for (file, failed) in [
        ("", 0),
        ("[ ]", 0),
        ("id,text\n1,hello\n", 1),
        (r#"[{"uuid":"a","chat_messages":[]}]"#, 1),
        (
            r#"{"format":"threadkeep.session","formatVersion":2,"entries":[]}"#,
            1,
        ),
    ] {
        let report = service.post(IMPORT, file).await.ok();
        assert_eq!(counts(&report), json!([0, 0, failed]), "{file}");
    }
    let endless = service.post(IMPORT, "{}\n".repeat(30_000)).await.ok();
    assert!((10_000..11_000).contains(&endless["failed"].as_u64().unwrap()));
}

#[tokio::test]
async fn a_bad_memory_costs_no_other() {
    let backend = Backend::memory();
    let service = backend.start();
    let memory = |id: &str, text: &str| {
        json!({"format": "threadkeep.memory", "formatVersion": 1, "id": id, "text": text, "createdAt": "2024-04-01T19:33:50Z"}).to_string()
    };
    let file = [
        memory("a", "first"),
        line("a"),
        memory("b", ""),
        memory("c", "third"),
        memory("a", "again"),
    ];
    let report = service.post(IMPORT, file.join("\n")).await.ok();
    assert_eq!(
        each(&report["results"], "/status"),
        json!(["imported", "imported", "failed", "imported", "skipped"])
    );
    assert_eq!(report["results"][2]["memoryId"], "b");
    let listed = service.get("/v1/users/ada/memories").await.ok();
    assert_eq!(
        each(&listed["memories"], "/text"),
        json!(["third", "first"])
    );
    assert_eq!(listed["memories"][0]["createdAt"], 1_712_000_030_000u64);
}
