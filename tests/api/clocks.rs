//! A clock that was far ahead, and has been put right.

use std::collections::HashSet;

use threadkeep::model::{
    Draft, Fields, Guard, Head, Image, Op, OpId, UserKey, Write, Written, now_ms,
};

use crate::support::*;

const HOUR_MS: u64 = 3_600_000;

#[tokio::test]
#[ignore = "needs Redis and faketime"]
async fn dates_are_right_again_once_the_clock_is() {
    // The wrapper itself would not pass signals on, so only its library is used.
    let library = std::process::Command::new("faketime")
        .args(["-m", "now", "printenv", "LD_PRELOAD"])
        .output();
    let library = String::from_utf8(library.unwrap().stdout).unwrap();
    for backend in [Backend::memory(), Backend::redis()] {
        let (clock, draft) = (
            backend.folder().join("clock"),
            backend.folder().join("draft"),
        );
        let set_clock = |offset| {
            std::fs::write(&draft, offset).unwrap();
            std::fs::rename(&draft, &clock).unwrap();
        };
        set_clock("+0");
        let mut command = backend.command(&[]);
        command
            .env("LD_PRELOAD", library.trim())
            .env("FAKETIME_TIMESTAMP_FILE", &clock);
        command.envs([
            ("FAKETIME_NO_CACHE", "1"),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ]);
        let service = Service::spawn(command);
        let mut versions = HashSet::new();
        for (offset, is_ahead) in [("+0", false), ("+1h", true), ("+0", false), ("+0", false)] {
            set_clock(offset);
            let append = json!({"create": true, "messages": [user(offset)]});
            let written = service.post(MESSAGES, append).await.ok();
            assert!(versions.insert(written["version"].to_string()));
            let newest = service.get(&format!("{MESSAGES}?limit=1")).await.ok();
            let other = service.post(SESSIONS, "").await.expect(201);
            for date in [&newest["entries"][0]["createdAt"], &other["createdAt"]] {
                assert_eq!(date.as_u64().unwrap() > now_ms() + HOUR_MS / 2, is_ahead);
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn resent_appends_are_recognised_whatever_the_clocks_and_new_ones_scan_nothing() {
    let redis = RedisServer::start(&[]);
    let store = open_store(&redis.url()).await;
    let (tenant, id) = ("default".into(), "ada".into());
    let key = UserKey { tenant, id }.session("chat");
    let head = Head {
        epoch: OpId(2),
        version: OpId(2),
        ..Head::default()
    };
    let image = Image {
        op: threadkeep::model::OpId(1),
        head,
        record: "record".into(),
        entries: Vec::new(),
        max_sessions: u32::MAX,
    };
    store.publish(&key, image, false, None).await.unwrap();
    let append = |hours_ahead: u64| {
        let mut op = Op::begin();
        op.micros += hours_ahead * HOUR_MS * 1000;
        let draft = Draft::new(Fields {
            message: "{}",
            ..Fields::default()
        });
        Write {
            op,
            guard: Guard::default(),
            receipt: None,
            rewrite: None,
            append: vec![draft; 2],
            background: false,
            needs_check: false,
            max_messages: 1000,
            max_bytes: 10_000,
        }
    };
    let (mut random, mut sent) = (fastrand::Rng::with_seed(1), Vec::new());
    for hours_ahead in (0..20).map(|_| random.u64(..3)).chain([1, 0, 0]) {
        sent.push(append(hours_ahead));
        let written = store
            .write(&key, sent[sent.len() - 1].clone())
            .await
            .unwrap();
        assert!(matches!(written, Written::Applied { .. }));
        for (write, number) in sent.iter().zip(1..) {
            let again = store.write(&key, write.clone()).await.unwrap();
            assert!(
                matches!(again, Written::Resent { last_seq, .. } if last_seq == 2 * number),
                "{again:?}"
            );
        }
    }
    redis.run("CONFIG RESETSTAT");
    store.write(&key, append(0)).await.unwrap();
    let counts: String = redis.call(&["INFO", "commandstats"]);
    let looks = counts
        .split_once("cmdstat_lindex:calls=")
        .unwrap()
        .1
        .split(',')
        .next();
    assert!(looks.unwrap().parse::<u32>().unwrap() <= 3, "{counts}");
}
