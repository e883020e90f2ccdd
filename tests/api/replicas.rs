use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    parallel_writes_all_survive_and_batches_stay_whole,
    paging_back_while_others_append_has_no_gaps_or_repeats,
);

async fn parallel_writes_all_survive_and_batches_stay_whole(backend: &Backend) {
    let services = replicas(backend);
    let append = async |number: usize| {
        let batch = [user(format!("{number}a")), user(format!("{number}b"))];
        let service = &services[number % services.len()];
        let written = service
            .post(MESSAGES, json!({"messages": batch, "create": true}))
            .await
            .ok();
        if number.is_multiple_of(10) {
            let patch = json!({"title": "renamed", "metadata": {number.to_string(): true}});
            service.patch(CHAT, patch).await.ok();
        }
        written["created"] == true
    };
    let created = join_all((0..50).map(append)).await;
    assert_eq!(created.iter().filter(|created| **created).count(), 1);

    for service in &services {
        let contents = service.contents(CHAT).await;
        let mut numbers = Vec::new();
        for pair in contents.as_array().unwrap().chunks(2) {
            let number = pair[0].as_str().unwrap().strip_suffix('a').unwrap();
            assert_eq!(pair[1], format!("{number}b"));
            numbers.push(number.parse::<usize>().unwrap());
        }
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..50));
        let session = service.get(CHAT).await.ok();
        assert_eq!(session["title"], "renamed");
        assert_eq!(session["metadata"].as_object().unwrap().len(), 5);
    }
}

async fn paging_back_while_others_append_has_no_gaps_or_repeats(backend: &Backend) {
    let services = replicas(backend);
    let (reader, writer) = (&services[0], services.last().unwrap());
    writer
        .create_chat(json!({"messages": Value::from_iter((1..=120).map(user))}))
        .await;
    let mut page = reader.get(MESSAGES).await.ok();
    let mut seen = page["entries"].as_array().unwrap().clone();
    while page["hasMore"] == true {
        writer
            .post(MESSAGES, json!({"messages": [user("new")]}))
            .await
            .ok();
        page = reader
            .get(&format!("{MESSAGES}?limit=7&before={}", seen[0]["seq"]))
            .await
            .ok();
        seen.splice(..0, page["entries"].as_array().unwrap().clone());
    }
    assert_eq!(each(&seen.into(), "/seq"), Value::from_iter(1..=120));
    assert_eq!(
        reader.get(CHAT).await.ok()["entries"],
        writer.get(CHAT).await.ok()["entries"]
    );
}
