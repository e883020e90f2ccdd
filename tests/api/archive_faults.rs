//! Moves that race with other requests, and moves that are killed.

use std::cell::{Cell, RefCell};

use futures_util::future::{join, join_all, join3};
use threadkeep::model::Head;

use crate::support::*;

on_every_archive!(
    moves_racing_with_appends_lose_nothing,
    a_delete_racing_with_a_move_stays_deleted,
    kills_amid_moves_and_appends_lose_nothing,
);

fn numbers(contents: &Value) -> Vec<u32> {
    let number = |text: &Value| text.as_str().unwrap().parse().unwrap();
    contents.as_array().unwrap().iter().map(number).collect()
}

async fn moves_racing_with_appends_lose_nothing(setup: &Archived) {
    const WRITERS: u32 = 4;
    const EACH: u32 = 25;
    let services = setup.replicas(&[]);
    let service = |at: u32| &services[at as usize % services.len()];
    service(0).create_chat(json!({})).await;
    let (acknowledged, moves) = (Cell::new(0), Cell::new(0));
    let write = async |writer: u32| {
        for number in writer * EACH..(writer + 1) * EACH {
            // Each writer keeps to the pace of the moves, so that they really do interleave.
            while moves.get() < number % EACH {
                pause(1).await;
            }
            let append = json!({"messages": [user(number)], "create": true});
            assert_eq!(
                service(number).post(MESSAGES, append).await.ok()["created"],
                false
            );
            acknowledged.set(acknowledged.get() + 1);
        }
    };
    let mover = async |at: u32| {
        while acknowledged.get() < WRITERS * EACH {
            service(at).post(ARCHIVE, "").await.ok();
            moves.set(moves.get() + 1);
            if fastrand::u8(..4) == 0 {
                service(at).post(RESTORE, "").await.ok();
            }
        }
    };
    let reader = async {
        while acknowledged.get() < WRITERS * EACH {
            let at_least = acknowledged.get() as usize;
            assert!(numbers(&service(moves.get()).contents(CHAT).await).len() >= at_least);
        }
    };
    join3(
        join_all((0..WRITERS).map(write)),
        join_all((0..2).map(mover)),
        reader,
    )
    .await;
    let mut stored = numbers(&service(1).contents(CHAT).await);
    // A stable sort, which keeps each writer's own order.
    stored.sort_by_key(|number| number / EACH);
    assert_eq!(stored, Vec::from_iter(0..WRITERS * EACH));
}

async fn a_delete_racing_with_a_move_stays_deleted(setup: &Archived) {
    let services = setup.replicas(&[]);
    let (one, other) = (&services[0], &services[services.len() - 1]);
    for round in 0..24 {
        one.create_chat(json!({"messages": [user(round)]})).await;
        let route = [ARCHIVE, RESTORE][round as usize % 2];
        if route == RESTORE {
            one.post(ARCHIVE, "").await.ok();
        }
        let delete = async {
            pause(round / 2).await;
            other.delete(CHAT).await.expect(204)
        };
        let (moved, _) = join(one.post(route, ""), delete).await;
        assert!(matches!(moved.status, 200 | 404), "{}", moved.text);
        one.get(CHAT).await.problem(404, "session_not_found");
    }
}

async fn kills_amid_moves_and_appends_lose_nothing(setup: &Archived) {
    let (acknowledged, next) = (RefCell::new(Vec::new()), Cell::new(0));
    let mut service = setup.start();
    service.create_chat(json!({})).await;
    for round in 0..6 {
        let target = acknowledged.borrow().len() + 3;
        let appends = async {
            loop {
                let number = next.replace(next.get() + 1);
                service
                    .post(MESSAGES, json!({"messages": [user(number)]}))
                    .await
                    .ok();
                acknowledged.borrow_mut().push(number);
            }
        };
        let moves = async {
            loop {
                service.post(ARCHIVE, "").await.ok();
            }
        };
        let enough = async {
            eventually("appends", async || acknowledged.borrow().len() >= target).await;
            pause(round * 3).await;
        };
        tokio::select! { () = enough => {}, _ = join(appends, moves) => {} }
        drop(service);
        service = setup.start();
        let stored = numbers(&service.contents(CHAT).await);
        assert!(stored.is_sorted_by(|earlier, later| earlier < later));
        assert!(
            acknowledged
                .borrow()
                .iter()
                .all(|number| stored.contains(number))
        );
    }
}

/// Kills the service after each call in turn that an archive or a restore makes to a server.
async fn kill_at_each_step(setup: &Archived, first_request: &str) {
    let (redis, postgres) = (setup.redis.as_ref(), setup.postgres.as_ref().unwrap());
    // The embedded store's own steps lie between a reply and the next request.
    let turnstile = Turnstile::new(redis.is_none());
    let archive_url = PostgresServer::url_at(turnstile.before(postgres.port).await);
    let store_url = match redis {
        Some(redis) => format!("redis://127.0.0.1:{}", turnstile.before(redis.port).await),
        None => String::new(),
    };
    let settings = [("ARCHIVE__URL", &*archive_url), ("STORE__URL", &*store_url)];
    let mut service = setup.start_with(&settings);
    service.create_chat(json!({"messages": [user(0)]})).await;
    let mut expected = vec![0];
    for route in [ARCHIVE, RESTORE] {
        for step in 0.. {
            if route == RESTORE {
                service.post(ARCHIVE, "").await.ok();
            }
            turnstile.allow(step);
            let was_killed = tokio::select! {
                answer = service.post(route, "") => answer.ok().is_null(),
                () = turnstile.until_it_holds_one() => true,
            };
            drop(service);
            turnstile.allow(i64::MAX);
            if let Some(redis) = redis {
                assert_copies_agree(redis, postgres).await;
            }
            service = setup.start_with(&settings);
            if first_request == "GET" {
                let listed = [service.listed(false).await, service.listed(true).await];
                assert!(listed.contains(&json!(["chat"])) && listed.contains(&json!([])));
                assert_eq!(numbers(&service.contents(CHAT).await), expected);
            }
            expected.push(expected.len() as u32);
            let append = json!({"messages": [user(expected.len() - 1)], "create": true});
            service.post(MESSAGES, append).await.ok();
            assert_eq!(
                numbers(&service.contents(CHAT).await),
                expected,
                "{route}, step {step}"
            );
            assert_eq!(service.listed(true).await, json!([]));
            if !was_killed {
                println!("{route} was killed at each of {step} steps");
                assert!(step > 5);
                break;
            }
        }
    }
}

/// If both servers hold the session, they hold the same entries, and the hot one is marked.
async fn assert_copies_agree(redis: &RedisServer, postgres: &PostgresServer) {
    let sql = "SELECT entry.record FROM threadkeep_entries entry
               JOIN threadkeep_copies ON id = copy_id AND state = 'live' ORDER BY seq";
    let archived = postgres.column(sql).await;
    let log = redis
        .keys()
        .into_iter()
        .find(|key| key.ends_with(":log:chat"));
    let hot: Vec<Vec<u8>> = log.map_or(Vec::new(), |log| redis.call(&["LRANGE", &log, "1", "-1"]));
    match hot.split_last() {
        None => assert!(!archived.is_empty()),
        Some(_) if archived.is_empty() => {}
        Some((head, entries)) => {
            assert_eq!(entries, archived);
            assert!(Head::decode(head).unwrap().duties.in_transit());
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_kill_at_any_step_is_mended_by_the_next_write() {
    kill_at_each_step(&Archived::redis_and_postgres(), "POST").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_kill_at_any_step_is_mended_by_the_next_read() {
    kill_at_each_step(&Archived::redis_and_postgres(), "GET").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_kill_at_any_step_loses_nothing_of_the_embedded_store() {
    kill_at_each_step(&Archived::embedded().with_postgres(), "POST").await;
}
