//! Archives and restores that race with other requests, and requests that are killed midway.

use std::cell::{Cell, RefCell};

use futures_util::future::{join, join_all, join3};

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
    assert_eq!(service(0).listed("any").await, json!(["chat"]));
    if setup.redis.is_some() {
        let hot = service(0).contents(CHAT).await;
        setup.flush_once_copied().await;
        assert_eq!(service(0).contents(CHAT).await, hot);
    }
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

/// What first meets a session after the kill.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Read,
    Write,
    /// Redis loses its data, and then comes a read.
    Flush,
}

/// A service that can be killed after any of its calls to a server.
struct Stepper<'a> {
    setup: &'a Archived,
    turnstile: Turnstile,
    urls: [String; 2],
}

impl<'a> Stepper<'a> {
    async fn new(setup: &'a Archived) -> Self {
        // The embedded store's own steps lie between a reply and the next request.
        let turnstile = Turnstile::new(setup.redis.is_none());
        let postgres = setup.postgres.as_ref().unwrap();
        let archive_url = PostgresServer::url_at(turnstile.before(postgres.port).await);
        let store_url = match &setup.redis {
            Some(redis) => format!("redis://127.0.0.1:{}", turnstile.before(redis.port).await),
            None => String::new(),
        };
        Self {
            setup,
            turnstile,
            urls: [archive_url, store_url],
        }
    }

    fn start(&self) -> Service {
        self.setup.start_with(&[
            ("ARCHIVE__URL", &self.urls[0]),
            ("STORE__URL", &self.urls[1]),
            // So that the steps are the request's own.
            ("ARCHIVE__COPY_AFTER_SECONDS", "600"),
        ])
    }

    /// Kills the service after `steps` calls. Says whether the request had been answered by then.
    async fn kill_after(&self, steps: i64, service: Service, method: &str, path: &str) -> bool {
        self.turnstile.allow(steps);
        let status = tokio::select! {
            answer = service.send(method, path, &[], "") => Some(answer.status),
            () = self.turnstile.until_it_holds_one() => None,
        };
        drop(service);
        self.turnstile.allow(i64::MAX);
        assert!(status.is_none_or(|status| status < 300), "{status:?}");
        status.is_some()
    }
}

/// Kills the service after each call in turn that an archive, a restore or a delete makes.
async fn kill_at_each_step(setup: &Archived, next: Next) {
    let stepper = Stepper::new(setup).await;
    let flush = || setup.redis.iter().for_each(|redis| redis.run("FLUSHALL"));
    let mut service = stepper.start();
    for (method, path) in [("POST", ARCHIVE), ("POST", RESTORE), ("DELETE", CHAT)] {
        for step in 0.. {
            println!("{method} {path}, step {step}");
            service.create_chat(said(0)).await;
            service.post(ARCHIVE, "").await.ok();
            service.post(MESSAGES, said(1)).await.ok();
            if path == RESTORE {
                service.post(ARCHIVE, "").await.ok();
                flush();
            }
            let was_answered = stepper.kill_after(step, service, method, path).await;

            let mut allowed = match (path, was_answered) {
                (CHAT, true) => vec![vec![]],
                (CHAT, false) => vec![vec![], vec![0, 1]],
                _ => vec![vec![0, 1]],
            };
            if next == Next::Flush {
                flush();
                if path != RESTORE && !was_answered {
                    allowed.push(vec![0]);
                }
            }
            service = stepper.start();
            assert_carries_on(&service, next, &allowed).await;
            service.post(ARCHIVE, "").await.ok();
            let hot = service.contents(CHAT).await;
            flush();
            assert_eq!(service.contents(CHAT).await, hot);
            assert_eq!(service.listed("any").await, json!(["chat"]));
            service.delete(CHAT).await.expect(204);
            if was_answered {
                assert!(step > 0 || setup.redis.is_none());
                break;
            }
        }
    }
}

/// The session is in one of the `allowed` states, where an empty one is absent, and takes an append.
async fn assert_carries_on(service: &Service, next: Next, allowed: &[Vec<u32>]) {
    let mut read = None;
    if next != Next::Write {
        let listed = service.listed("any").await;
        let answer = service.get(CHAT).await;
        let is_there = answer.status != 404;
        assert_eq!(listed, Value::from_iter(is_there.then_some("chat")));
        read = Some(match is_there {
            true => numbers(&texts(&answer.ok())),
            false => Vec::new(),
        });
    }
    let append = json!({"messages": [user(2)], "create": true});
    service.post(MESSAGES, append).await.ok();
    let mut stored = numbers(&service.contents(CHAT).await);
    assert_eq!(stored.pop(), Some(2));
    assert!(allowed.contains(&stored), "{stored:?}");
    assert!(read.is_none_or(|read| read == stored), "{stored:?}");
    assert_eq!(service.listed(true).await, json!([]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_kill_at_any_step_is_mended_by_the_next_write() {
    kill_at_each_step(&Archived::redis_and_postgres(), Next::Write).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_kill_at_any_step_is_mended_by_the_next_read() {
    kill_at_each_step(&Archived::redis_and_postgres(), Next::Read).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis and PostgreSQL"]
async fn a_kill_at_any_step_leaves_a_whole_copy() {
    kill_at_each_step(&Archived::redis_and_postgres(), Next::Flush).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs PostgreSQL"]
async fn a_kill_at_any_step_loses_nothing_of_the_embedded_store() {
    kill_at_each_step(&Archived::embedded().with_postgres(), Next::Write).await;
}
