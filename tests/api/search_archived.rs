use crate::embeddings::{TEXTS, best, start_chat};
use crate::search::{holding, index_bytes};
use crate::support::*;

on_every_archive!(
    search_follows_a_session_into_the_archive_and_out,
    vectors_stay_with_their_session_and_go_with_their_user,
);

async fn search_follows_a_session_into_the_archive_and_out(setup: &Archived) {
    let services = setup.replicas(&[]);
    let (writer, reader) = (&services[0], services.last().unwrap());
    let said = |text: &str| said(format!("zebra {text}"));
    let archive = || ("POST", ARCHIVE, json!({}));
    writer.create_chat(said("a")).await;
    // The first search comes after the first step, so it has only a listing to go by.
    for ((method, path, body), expected) in [
        (archive(), "a"),
        (("POST", MESSAGES, said("b")), "ab"),
        (archive(), "ab"),
        (("PUT", MESSAGES, said("c")), "c"),
        (archive(), "c"),
        (("DELETE", CHAT, json!({})), ""),
        (("PUT", MESSAGES, said("d")), "d"),
        (archive(), "d"),
        (("DELETE", USER, json!({})), ""),
    ] {
        assert!(writer.send(method, path, &[], body).await.status < 300);
        let found = holding(reader, "zebra").await.concat();
        assert_eq!(found.replace("zebra ", ""), expected, "{method} {path}");
        if path == ARCHIVE {
            assert_eq!(reader.get(CHAT).await.ok()["archived"], true);
        }
    }
}

async fn vectors_stay_with_their_session_and_go_with_their_user(setup: &Archived) {
    let model = EmbeddingsServer::start().await;
    let times_embedded = || TEXTS.map(|text| model.times_asked(text));
    let service = setup.start();
    start_chat(&service).await;
    service.post(ARCHIVE, json!({})).await.ok();
    drop(service);

    // Each start has no index, and so must find the vectors where the last one left them.
    for next_move in [RESTORE, ARCHIVE, RESTORE] {
        let service = setup.start_with(&model.settings("m"));
        assert_eq!(best(&service, "car").await, TEXTS[0]);
        assert_eq!(times_embedded(), [1; 3]);
        service.post(next_move, json!({})).await.ok();
        if let (Some(redis), ARCHIVE) = (&setup.redis, next_move) {
            redis.run("FLUSHALL");
        }
    }

    let service = setup.start_with(&model.settings("m"));
    service.post(ARCHIVE, json!({})).await.ok();
    assert_eq!(best(&service, "pet").await, TEXTS[1]);
    assert!(index_bytes(&service).await > 0);
    service.delete(USER).await.ok();
    assert_eq!(index_bytes(&service).await, 0);
    start_chat(&service).await;
    assert_eq!(best(&service, "pet").await, TEXTS[1]);
    assert_eq!(times_embedded(), [2; 3]);
}
