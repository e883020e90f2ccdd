//! What goes out is bounded: each answer, all answers in flight, and each user's use.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::*;

on_every_store!(
    pages_of_skewed_messages_end_early_and_lose_none,
    removing_many_answers_with_the_newest_that_fit,
    lists_and_hits_end_early,
    a_context_shrinks_by_whole_turns,
    a_long_turn_keeps_its_question_and_its_last_steps,
    overflow_is_dropped_by_the_window_and_not_by_the_answers_size,
    large_sessions_are_forked_and_rewound_whole,
    an_export_keeps_its_state_or_breaks_off,
    unread_answers_hold_only_their_tenants_share,
    a_system_prompt_past_the_limit_is_refused_unless_it_is_stored,
    every_way_of_creating_stops_at_the_users_limit,
);
on_every_archive!(
    archived_pages_end_early_and_lose_none,
    archived_sessions_count_towards_the_limit_once
);

/// Larger than one read of a store, so that such a message is read by itself.
const LARGE: usize = 300_000;
/// Room for two of those.
const MOST: usize = 700_000;
const SMALL_ANSWERS: (&str, &str) = ("LIMITS__MAX_ANSWER_BYTES", "700000");

/// Its count is given, since counting would take most of a test's time.
fn sized(id: impl ToString, role: &str, bytes: usize) -> Value {
    let message = json!({"role": role, "content": "word ".repeat(bytes / 5)});
    json!({"id": id.to_string(), "tokens": 5, "message": message})
}

/// Entries with the ids 1, 2 and so on, by the user and the assistant in turn.
async fn store(service: &Service, sizes: &[usize]) {
    let entry = |(at, &bytes): (usize, _)| sized(at + 1, ["user", "assistant"][at % 2], bytes);
    let entries = Vec::from_iter(sizes.iter().enumerate().map(entry));
    service
        .create_chat(json!({"title": "Sizes", "entries": entries}))
        .await;
}

fn skewed() -> Vec<usize> {
    [vec![10; 200], vec![LARGE; 6]].concat()
}

async fn bounded(service: &Service, path: &str) -> Value {
    let answer = service.get(path).await;
    assert!(answer.text.len() <= MOST, "{path}: {}", answer.text.len());
    answer.ok()
}

fn items(list: &Value) -> Vec<Value> {
    list.as_array().unwrap().clone()
}

async fn check_skewed_pages(service: &Service) {
    let all = Vec::from_iter((1..=206).map(|seq| json!(seq)));
    for path in [CHAT.into(), format!("{CHAT}?limit=100000"), MESSAGES.into()] {
        let page = bounded(service, &path).await;
        assert_eq!(each(&page["entries"], "/seq"), json!([205, 206]));
        assert_eq!(page["hasMore"], true);
    }
    for (side, start) in [("after", 0), ("before", 999)] {
        let (mut seqs, mut from, mut has_more) = (Vec::new(), json!(start), true);
        while has_more {
            let page = bounded(service, &format!("{MESSAGES}?limit=1000&{side}={from}")).await;
            let mut found = items(&each(&page["entries"], "/seq"));
            if side == "before" {
                found.reverse();
            }
            (from, has_more) = (found.last().unwrap().clone(), page["hasMore"] == true);
            seqs.extend(found);
        }
        if side == "before" {
            seqs.reverse();
        }
        assert_eq!(seqs, all, "{side}");
    }
    let listed = bounded(service, "/v1/users/ada/openai/conversations/chat/items").await;
    assert_eq!(each(&listed["data"], "/id"), json!(["206", "205"]));
    assert_eq!(listed["has_more"], true);
    assert_eq!(
        bounded(service, &format!("{MESSAGES}/201")).await["seq"],
        201
    );
    let document = service.get(&format!("{CHAT}/export")).await.ok();
    assert_eq!(items(&each(&document["entries"], "/seq")), all);
}

async fn pages_of_skewed_messages_end_early_and_lose_none(backend: &Backend) {
    for cache_bytes in ["0", "50000000"] {
        let service = backend.start_with(&[SMALL_ANSWERS, ("STORE__CACHE_BYTES", cache_bytes)]);
        store(&service, &skewed()).await;
        check_skewed_pages(&service).await;

        let too_large = json!({"entries": [sized("big", "user", 2 * MOST)]});
        service.post(MESSAGES, too_large).await.ok();
        for path in [CHAT, MESSAGES, &format!("{MESSAGES}?after=206")] {
            let page = service.get(path).await.ok();
            assert_eq!(each(&page["entries"], "/id"), json!(["big"]));
        }

        let meta = json!({"note": "x".repeat(60_000)});
        let entries = vec![json!({"message": user("hi"), "meta": meta}); 20];
        service
            .put(MESSAGES, json!({"entries": entries}))
            .await
            .ok();
        assert_eq!(items(&bounded(&service, CHAT).await["entries"]).len(), 11);
        service.delete(CHAT).await.expect(204);
    }
}

async fn archived_pages_end_early_and_lose_none(setup: &Archived) {
    let service = setup.start_with(&[SMALL_ANSWERS]);
    store(&service, &skewed()).await;
    service.post(ARCHIVE, "").await.ok();
    check_skewed_pages(&service).await;
    assert_eq!(bounded(&service, CONTEXT).await["omitted"], 204);
}

async fn removing_many_answers_with_the_newest_that_fit(backend: &Backend) {
    let service = backend.start_with(&[SMALL_ANSWERS]);
    store(&service, &skewed()).await;
    for (count, ids, has_more) in [(8, ["205", "206"], true), (2, ["197", "198"], false)] {
        let removed = service
            .delete(&format!("{MESSAGES}?last={count}"))
            .await
            .ok();
        assert_eq!(each(&removed["entries"], "/id"), json!(ids));
        assert_eq!(
            (&removed["removed"], &removed["hasMore"]),
            (&json!(count), &json!(has_more))
        );
    }
    let session = service.get(CHAT).await.ok();
    assert_eq!(
        (&session["messageCount"], &session["tokenCount"]),
        (&json!(196), &json!(196 * 5))
    );
}

async fn lists_and_hits_end_early(backend: &Backend) {
    let service = backend.start_with(&[("LIMITS__MAX_ANSWER_BYTES", "25000")]);
    let text = "word ".repeat(2000);
    for id in ["a", "b", "c", "d", "e"] {
        let memory = json!({"id": id, "text": text, "tags": ["t"]});
        service.post(MEMORIES, memory).await.expect(201);
        let session = json!({"sessionId": id, "systemPrompt": text, "tags": ["t"]});
        service.post(SESSIONS, session).await.expect(201);
    }
    for (path, list, id) in [
        (MEMORIES, "memories", "/id"),
        (SESSIONS, "sessions", "/sessionId"),
    ] {
        for filter in ["", "tag=t"] {
            let (mut pages, mut query) = (Vec::new(), Some(filter.to_owned()));
            while let Some(next) = query {
                let page = service.get(&format!("{path}?{next}")).await.ok();
                pages.push(each(&page[list], id));
                query = (page["nextCursor"].as_str()).map(|at| format!("cursor={at}&{filter}"));
            }
            assert_eq!(
                json!(pages),
                json!([["e", "d"], ["c", "b"], ["a"]]),
                "{path}"
            );
        }
    }
    assert_eq!(
        items(&found(&service, json!({"query": "word"})).await).len(),
        2
    );
}

async fn a_context_shrinks_by_whole_turns(backend: &Backend) {
    let service = backend.start_with(&[SMALL_ANSWERS, ("STORE__CACHE_BYTES", "0")]);
    store(&service, &[10, 10, 10, LARGE, 10, LARGE, 10, LARGE, 10]).await;
    let context = bounded(
        &service,
        &format!("{CONTEXT}?explain=true&maxMessages=9999"),
    )
    .await;
    assert_eq!(each(&context["sent"], "/seq"), json!([5, 6, 7, 8, 9]));
    assert_eq!(
        context["unsummarized"],
        json!({"fromSeq": 1, "throughSeq": 4})
    );
    assert_eq!(context["repairs"], json!([]));
}

async fn a_long_turn_keeps_its_question_and_its_last_steps(backend: &Backend) {
    let limits = [SMALL_ANSWERS, ("LIMITS__MAX_BODY_BYTES", "800000")];
    let service = backend.start_with(&limits);
    let append = async |entries: Value| {
        let request = json!({"entries": entries, "create": true});
        service.post(MESSAGES, request).await.ok();
    };
    let (rules, question) = (
        sized("rules", "system", 10),
        entry("question", "Read them all"),
    );
    append(json!([rules, question])).await;
    for step in 1..=8 {
        let (id, function) = (
            format!("call{step}"),
            json!({"name": "read", "arguments": "{}"}),
        );
        let calls = json!([{"id": id, "type": "function", "function": function}]);
        let mut result = sized(step, "tool", LARGE);
        result["message"]["tool_call_id"] = json!(id);
        append(json!([{"message": {"role": "assistant", "tool_calls": calls}}, result])).await;
    }
    let context = bounded(
        &service,
        &format!("{CONTEXT}?explain=true&recall=1&stable=false"),
    )
    .await;
    assert_eq!(
        each(&context["sent"], "/seq"),
        json!([1, 2, 15, 16, 17, 18])
    );
    assert_eq!(context["messages"][1], user("Read them all"));
    assert_eq!(context["repairs"], json!([]));

    // System messages are always sent, until no answer could hold them.
    service.delete(CHAT).await.expect(204);
    for id in ["a", "b", "c"] {
        append(json!([sized(id, "system", MOST)])).await;
    }
    let pinned = sized("", "system", MOST)["message"].clone();
    assert!(service.get(CONTEXT).await.ok()["messages"] == json!(vec![pinned; 3]));
    append(json!([sized("d", "system", MOST)])).await;
    service.get(CONTEXT).await.problem(422, "prompt_too_large");
}

async fn overflow_is_dropped_by_the_window_and_not_by_the_answers_size(backend: &Backend) {
    let service = backend.start_with(&[SMALL_ANSWERS]);
    store(&service, &[LARGE; 10]).await;
    let window = json!({"window": {"maxMessages": 6, "overflow": "drop"}});
    service.patch(CHAT, window).await.ok();
    assert_eq!(
        each(&service.transcript(CHAT).await, "/seq"),
        json!([5, 6, 7, 8, 9, 10])
    );
}

async fn large_sessions_are_forked_and_rewound_whole(backend: &Backend) {
    let service = backend.start_with(&[SMALL_ANSWERS]);
    store(&service, &skewed()).await;
    let fork = format!("{SESSIONS}/fork");
    let request = json!({"sessionId": "fork"});
    service
        .post(&format!("{CHAT}/fork"), request)
        .await
        .expect(201);
    assert!(service.transcript(&fork).await == service.transcript(CHAT).await);

    let rewind = json!({"entries": [sized(1, "user", 10)], "rewind": true});
    service.post(MESSAGES, rewind).await.ok();
    let removed = service
        .delete(&format!("{fork}/messages?from=2"))
        .await
        .ok();
    assert_eq!(removed["removed"], 205);
    let bytes = sized(1, "user", 10)["message"].to_string().len();
    for path in [CHAT, &fork] {
        assert_eq!(service.get(path).await.ok()["byteCount"], bytes);
        let again = json!({"entries": [entry("206", "again")]});
        service.post(&format!("{path}/messages"), again).await.ok();
        assert_eq!(service.contents(path).await, json!(["word word ", "again"]));
    }
}

/// More than the kernel's buffers hold, so that a client who doesn't read stalls the service.
const STALLING: [usize; 4] = [3_000_000; 4];

/// A GET whose answer has begun, and is read no further.
async fn stalled(service: &Service, path: &str, key: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(64 * 1024).unwrap();
    let address = service.base.trim_start_matches("http://").parse().unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    let headers = format!("host: localhost\r\nconnection: close\r\nauthorization: Bearer {key}");
    let request = format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    stream
}

async fn an_export_keeps_its_state_or_breaks_off(backend: &Backend) {
    let service = backend.start();
    store(&service, &[&STALLING[..], &[3_000_000, 10]].concat()).await;
    let path = format!("{CHAT}/export");
    let finish = async |mut export: TcpStream| {
        let mut rest = Vec::new();
        let _ = export.read_to_end(&mut rest).await;
        let is_whole = rest.ends_with(b"]}\n\r\n0\r\n\r\n");
        (String::from_utf8(rest).unwrap(), is_whole)
    };

    let export = stalled(&service, &path, "").await;
    service.patch(CHAT, json!({"title": "Renamed"})).await.ok();
    service
        .post(MESSAGES, json!({"entries": [entry("later", "hi")]}))
        .await
        .ok();
    let (text, is_whole) = finish(export).await;
    assert!(is_whole && text.contains(r#""id":"6""#) && !text.contains("later"));

    let export = stalled(&service, &path, "").await;
    service.delete(&format!("{MESSAGES}/6")).await.expect(204);
    assert!(!finish(export).await.1);
}

async fn unread_answers_hold_only_their_tenants_share(backend: &Backend) {
    let service = backend.start_with(&[
        ("AUTH__KEYS", "busy:busy,quiet:quiet"),
        ("LIMITS__MAX_ANSWER_BYTES", "13000000"),
        ("LIMITS__MAX_ANSWER_BYTES_IN_FLIGHT", "30000000"),
        ("LIMITS__CLIENT_TIMEOUT_SECONDS", "600"),
    ]);
    let send = async |key: &str, method, path: &str, body: String| {
        let key = format!("Bearer {key}");
        service
            .send(method, path, &[("authorization", &key)], body)
            .await
    };
    let sizes = STALLING.iter().chain(&[10]).enumerate();
    let entries = Vec::from_iter(sizes.map(|(id, &bytes)| sized(id, "assistant", bytes)));
    for key in ["busy", "quiet"] {
        let request = json!({"entries": entries}).to_string();
        send(key, "PUT", MESSAGES, request).await.ok();
    }

    let unread = stalled(&service, CHAT, "busy").await;
    let mut waiting = std::pin::pin!(send("busy", "GET", CHAT, String::new()));
    let others = async {
        assert_eq!(send("quiet", "GET", CHAT, String::new()).await.status, 200);
        send("busy", "GET", &format!("{CHAT}?limit=1"), String::new())
            .await
            .ok();
        pause(1000).await;
    };
    tokio::select! {
        _ = &mut waiting => panic!("a second large answer was not held back"),
        () = others => {}
    }
    drop(unread);
    assert_eq!(waiting.await.status, 200);
}

async fn a_system_prompt_past_the_limit_is_refused_unless_it_is_stored(backend: &Backend) {
    let (limit, long) = (1 << 20, json!({"systemPrompt": "x".repeat((1 << 20) + 1)}));
    let service = backend.start();
    let detail = service
        .post(SESSIONS, &long)
        .await
        .problem(413, "field_too_large");
    assert!(detail.contains("`systemPrompt`") && detail.contains("max_system_prompt_bytes"));
    service
        .create_chat(json!({"systemPrompt": "x".repeat(limit)}))
        .await;
    service
        .patch(CHAT, &long)
        .await
        .problem(413, "field_too_large");
    let mut file = long.clone();
    file["messages"] = json!([user("hi")]);
    let report = service.post("/v1/users/ada/import", file).await.text;
    assert!(report.contains("max_system_prompt_bytes"), "{report}");
    if backend.url == "memory:" {
        return;
    }

    drop(service);
    let service = backend.start_with(&[("LIMITS__MAX_SYSTEM_PROMPT_BYTES", "10"), SMALL_ANSWERS]);
    let stored = service.get(CHAT).await.ok()["systemPrompt"].clone();
    assert_eq!(stored.as_str().unwrap().len(), limit);
    service.patch(CHAT, json!({"title": "Kept"})).await.ok();
    service
        .patch(CHAT, json!({"systemPrompt": stored}))
        .await
        .ok();
    assert_eq!(service.listed(false).await, json!(["chat"]));
    service.delete("/v1/users/ada").await.ok();
    service.get(CHAT).await.problem(404, "session_not_found");
}

const THREE_SESSIONS: (&str, &str) = ("LIMITS__MAX_SESSIONS_PER_USER", "3");

async fn import(service: &Service, query: &str, ids: &[&str]) -> Value {
    let line = |id| json!({"sessionId": id, "messages": [user("hi")]}).to_string();
    let file = Vec::from_iter(ids.iter().map(line)).join("\n");
    service
        .post(&format!("/v1/users/ada/import{query}"), file)
        .await
        .ok()
}

async fn every_way_of_creating_stops_at_the_users_limit(backend: &Backend) {
    let service = backend.start_with(&[THREE_SESSIONS]);
    let create = async || {
        service
            .send("POST", SESSIONS, &[("idempotency-key", "k")], "")
            .await
    };
    service
        .post(MEMORIES, json!({"text": "no session"}))
        .await
        .expect(201);
    service.create_chat(json!({})).await;
    create().await.expect(201);
    let report = import(&service, "", &["a", "b", "c"]).await;
    assert_eq!(
        report.to_string().matches("max_sessions_per_user").count(),
        2,
        "{report}"
    );

    let write = json!({"messages": [user("hi")], "create": true});
    for refused in [
        service.post(SESSIONS, "").await,
        service.post(&format!("{CHAT}/fork"), "").await,
        service
            .post(&format!("{SESSIONS}/new/messages"), &write)
            .await,
        service
            .put(&format!("{SESSIONS}/new/messages"), r#"{"messages": []}"#)
            .await,
    ] {
        refused.problem(413, "sessions_full");
    }
    create().await.expect(201);
    service.post(MESSAGES, &write).await.ok();
    assert_eq!(
        import(&service, "?onConflict=replace", &["chat"]).await["imported"],
        1
    );
    for user in ["bob", "anonymous", "anonymous", "anonymous", "anonymous"] {
        service
            .post(&format!("/v1/users/{user}/sessions"), "")
            .await
            .expect(201);
    }

    service.delete(CHAT).await.expect(204);
    service.create_chat(json!({"ttlSeconds": 1})).await;
    eventually("room after an expiry", async || {
        service.post(SESSIONS, "").await.status == 201
    })
    .await;
    service
        .post(SESSIONS, "")
        .await
        .problem(413, "sessions_full");
}

async fn archived_sessions_count_towards_the_limit_once(setup: &Archived) {
    let service = setup.start_with(&[THREE_SESSIONS]);
    import(&service, "", &["chat", "a"]).await;
    for path in [ARCHIVE, &format!("{SESSIONS}/a/archive"), RESTORE] {
        service.post(path, "").await.ok();
    }
    drop(service);

    let service = setup.start_with(&[THREE_SESSIONS]);
    service.post(SESSIONS, "").await.expect(201);
    // A create does without the archive's count if that is slow to come.
    eventually("a refusal", async || {
        let answer = service.post(SESSIONS, json!({"sessionId": "extra"})).await;
        service
            .delete(&format!("{SESSIONS}/extra"))
            .await
            .expect(204);
        answer.status == 413
    })
    .await;
    service.post(ARCHIVE, "").await.ok();
    service
        .post(SESSIONS, "")
        .await
        .problem(413, "sessions_full");
    assert_eq!(
        import(&service, "?onConflict=replace", &["chat"]).await["imported"],
        1
    );
    service.delete(&format!("{SESSIONS}/a")).await.expect(204);
    service.post(SESSIONS, "").await.expect(201);
    service
        .post(SESSIONS, "")
        .await
        .problem(413, "sessions_full");
}

#[tokio::test]
async fn a_user_past_the_rate_is_told_to_wait_and_others_are_not() {
    let service = Backend::memory().start_with(&[
        ("AUTH__KEYS", "a:a,b:b"),
        ("LIMITS__USER_REQUESTS_PER_SECOND", "1"),
    ]);
    let get = async |key, path| {
        service
            .send("GET", path, &[("authorization", key)], "")
            .await
    };
    eventually("a refusal", async || {
        let answer = get("Bearer a", SESSIONS).await;
        if answer.status != 200 {
            answer.problem(429, "rate_limited");
            assert_eq!(answer.headers["retry-after"], "1");
        }
        answer.status != 200
    })
    .await;
    get("Bearer b", SESSIONS).await.ok();
    get("Bearer a", "/v1/users/bob/sessions").await.ok();
    pause(1100).await;
    get("Bearer a", SESSIONS).await.ok();
}
