//! Apps that `PUT` their whole list of bare messages on each turn.

use crate::support::*;

on_every_store!(
    the_unchanged_part_keeps_its_ids_title_and_summary,
    dropped_messages_stay_dropped_under_their_summary,
);

async fn put(service: &Service, messages: &[Value]) -> Value {
    let answer = service.put(MESSAGES, json!({"messages": messages})).await;
    answer.ok()["ids"].take()
}

async fn summarize(service: &Service, through: u32) -> Value {
    let summary = json!({"text": "So far", "throughSeq": through});
    service.put(SUMMARY, &summary).await.ok();
    summary
}

async fn the_unchanged_part_keeps_its_ids_title_and_summary(backend: &Backend) {
    let service = backend.start();
    let list = |day: &str, through| {
        let prompt = json!({"role": "system", "content": day});
        [vec![prompt], marked(1..=through)].concat()
    };
    let first = put(&service, &list("Monday", 6)).await;
    let summary = summarize(&service, 5).await;

    let body = json!({"messages": list("Tuesday", 8)});
    let once = || service.send("PUT", MESSAGES, &[("idempotency-key", "k")], &body);
    let ids = once().await.ok()["ids"].take();
    assert_eq!(once().await.ok()["ids"], ids);
    assert_eq!(ids.as_array().unwrap()[..7], first.as_array().unwrap()[..]);
    let session = service.get(CHAT).await.ok();
    assert_eq!(each(&session["entries"], "/id"), ids);
    assert_eq!(each(&session["entries"], "/message"), body["messages"]);
    assert_eq!(
        (&session["summary"], &session["title"]),
        (&summary, &json!("m1"))
    );

    let mut edited = list("Tuesday", 8);
    for (at, left) in [(7, summary), (3, Value::Null)] {
        edited[at] = user("changed");
        let now = put(&service, &edited).await;
        assert!(now[at - 1] == ids[at - 1] && now[at] != ids[at]);
        let session = service.get(CHAT).await.ok();
        assert_eq!(each(&session["entries"], "/id"), now);
        assert_eq!(each(&session["entries"], "/message"), json!(edited));
        assert_eq!(session["summary"], left);
    }
}

async fn dropped_messages_stay_dropped_under_their_summary(backend: &Backend) {
    let service = backend.start();
    let window = json!({"maxMessages": 4, "overflow": "drop"});
    service.create_chat(json!({"window": window})).await;
    put(&service, &marked(1..=4)).await;
    let summary = summarize(&service, 4).await;
    for through in [6, 8, 10] {
        put(&service, &marked(1..=through)).await;
    }
    let session = service.get(CHAT).await.ok();
    assert_eq!(each(&session["entries"], "/seq"), json!([7, 8, 9, 10]));
    assert_eq!(session["summary"], summary);

    put(&service, &marked(21..=22)).await;
    assert_eq!(service.get(CHAT).await.ok()["summary"], Value::Null);
}
