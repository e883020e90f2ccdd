//! One user, who makes one request at a time and repeats it until it is answered.

use std::sync::Arc;

use fastrand::Rng;

use super::ledger::{Item, Ledger, Log, Logs, MEMORIES_LOG};
use super::world::Gateway;
use crate::support::*;

pub struct Client {
    name: String,
    random: Rng,
    gateway: Arc<Gateway>,
    ledger: Ledger,
    /// Numbers items, forks and idempotency keys.
    last_number: u32,
    losses_when_settled: u32,
}

impl Client {
    pub fn new(name: String, random: Rng, gateway: Arc<Gateway>) -> Self {
        Self {
            name,
            random,
            gateway,
            ledger: Ledger::default(),
            last_number: 0,
            losses_when_settled: 0,
        }
    }

    pub async fn act(&mut self) {
        pause(self.random.u64(..80)).await;
        self.last_number += 1;
        let chat = self.pick_chat();
        match self.random.u8(..100) {
            0..41 => self.append(&chat).await,
            41..51 => self.edit(&chat).await,
            51..56 => self.delete_item(&chat).await,
            56..64 => self.delete_session(&chat).await,
            64..67 => self.fork(&chat).await,
            67..78 => self.set_archived(&chat, true).await,
            78..83 => self.set_archived(&chat, false).await,
            83..92 => self.remember().await,
            92..96 => self.edit(MEMORIES_LOG).await,
            96..99 => self.delete_item(MEMORIES_LOG).await,
            _ => self.erase().await,
        }
    }

    /// Three ids are used again and again. Recovered sessions are left as they are.
    fn pick_chat(&mut self) -> String {
        let forks = self
            .ledger
            .forked_at
            .keys()
            .rev()
            .take(2)
            .map(String::as_str);
        let names = Vec::from_iter(forks.chain(["a", "b", "c"]));
        self.random.choice(names).unwrap().into()
    }

    fn pick_item(&mut self, log: &str) -> Option<Item> {
        let items = &self.ledger.expected.get(log)?.items;
        self.random.choice(items).cloned()
    }

    fn expected(&mut self, log: &str) -> &mut Log {
        self.ledger.expected.entry(log.into()).or_default()
    }

    async fn append(&mut self, chat: &str) {
        let number = self.last_number;
        let body = json!({"messages": [user(format!("{number}.0"))], "create": true});
        let path = format!("/sessions/{chat}/messages");
        let answer = self.call("POST", &path, body).await.ok();
        let id = answer["ids"][0].as_str().unwrap().into();
        let log = self.expected(chat);
        log.items.push(Item {
            id,
            number,
            edit: 0,
        });
        log.archived = false;
    }

    async fn remember(&mut self) {
        let number = self.last_number;
        let (id, body) = (format!("m{number}"), json!({"text": format!("{number}.0")}));
        self.write("PUT", &format!("/memories/{id}"), body).await;
        let item = Item {
            id,
            number,
            edit: 0,
        };
        self.expected(MEMORIES_LOG).items.push(item);
    }

    async fn edit(&mut self, log: &str) {
        let Some(item) = self.pick_item(log) else {
            return;
        };
        let edit = self.last_number;
        let text = format!("{}.{edit}", item.number);
        let (method, body) = match log {
            MEMORIES_LOG => ("PUT", json!({"text": text})),
            _ => ("PATCH", json!({"message": user(text)})),
        };
        if self.write(method, &item_path(log, &item), body).await {
            let mut items = self.expected(log).items.iter_mut();
            items.find(|one| **one == item).unwrap().edit = edit;
        }
    }

    async fn delete_item(&mut self, log: &str) {
        let Some(item) = self.pick_item(log) else {
            return;
        };
        self.write("DELETE", &item_path(log, &item), json!({}))
            .await;
        self.ledger.note_item_deleted(log, item.number);
    }

    async fn delete_session(&mut self, chat: &str) {
        let path = format!("/sessions/{chat}");
        self.call("DELETE", &path, json!({})).await.expect(204);
        self.ledger.note_session_deleted(chat, self.last_number);
    }

    async fn erase(&mut self) {
        self.call("DELETE", "", json!({})).await.ok();
        self.ledger.note_erased(self.last_number);
    }

    async fn fork(&mut self, chat: &str) {
        let fork = format!("f{:06}", self.last_number);
        self.ledger.forked_at.insert(fork.clone(), self.last_number);
        let path = format!("/sessions/{chat}/fork");
        if self.write("POST", &path, json!({"sessionId": fork})).await {
            self.expected(&fork).items = self.expected(chat).items.clone();
        }
    }

    async fn set_archived(&mut self, chat: &str, archived: bool) {
        let losses = self.gateway.losses();
        let route = if archived { "archive" } else { "restore" };
        let path = format!("/sessions/{chat}/{route}");
        if !self.write("POST", &path, json!({})).await {
            return;
        }
        self.expected(chat).archived = archived;
        // An archive is answered once the copy is current.
        if archived
            && let Some(log) = self.read_session(chat).await
            && self.gateway.has_lost_nothing_since(losses)
        {
            self.ledger.note_safe(chat, &log);
        }
    }

    /// Says whether it found what it changes.
    async fn write(&self, method: &str, path: &str, body: Value) -> bool {
        let answer = self.call(method, path, body).await;
        assert!(matches!(answer.status, ..300 | 404), "{}", answer.text);
        answer.status != 404
    }

    async fn call(&self, method: &str, path: &str, body: Value) -> Answer {
        let path = format!("/v1/users/{}{path}", self.name);
        let key = self.last_number.to_string();
        let headers = [("idempotency-key", &*key)];
        let mut replica = self.random.clone().usize(..2);
        for _attempt in 0..600 {
            replica = 1 - replica;
            let Some(service) = self.gateway.service(replica) else {
                continue;
            };
            let sent = service.try_send(method, &path, &headers, body.to_string());
            let answer = sent.await.ok();
            let status = answer.as_ref().map(|answer| answer.status);
            let event = format!("replica {replica}: {method} {path} {body} -> {status:?}");
            self.gateway.note(event);
            match answer {
                Some(answer) if answer.status != 503 => return answer,
                _ => pause(100).await,
            }
        }
        panic!("{method} {path} was never answered");
    }

    async fn get(&self, path: &str) -> Answer {
        self.call("GET", path, Value::Null).await
    }

    async fn read_session(&self, chat: &str) -> Option<Log> {
        let answer = self.get(&format!("/sessions/{chat}?limit=1000")).await;
        let session = (answer.status != 404).then(|| answer.ok())?;
        Some(Log {
            archived: session["archived"] == true,
            recovered_from: session["metadata"]["recoveredFrom"]
                .as_str()
                .map(Into::into),
            items: items(&session["entries"], "/message/content"),
        })
    }

    /// Reads all that the user has, and checks what must hold at any time.
    pub async fn look(&self) -> Logs {
        let mut stored = Logs::new();
        let list = self.get("/sessions?archived=any&limit=200").await.ok();
        assert!(
            list["degraded"].is_null() && list["nextCursor"].is_null(),
            "{list}"
        );
        for session in list["sessions"].as_array().unwrap() {
            let name = session["sessionId"].as_str().unwrap();
            let log = self.read_session(name).await;
            let log = log.unwrap_or_else(|| panic!("{name} is listed and absent"));
            assert!(
                stored.insert(name.into(), log).is_none(),
                "{name} is listed twice"
            );
        }
        let memories = self.get("/memories?limit=200").await.ok();
        let mut items = items(&memories["memories"], "/text");
        items.sort_by_key(|item| item.number);
        stored.insert(
            MEMORIES_LOG.into(),
            Log {
                items,
                ..Log::default()
            },
        );
        self.gateway
            .note(format!("{} has {}", self.name, describe(&stored)));
        stored
    }

    /// Call once the archive has caught up.
    pub async fn settle(&mut self) {
        let stored = self.look().await;
        self.ledger.assert_allows(&stored);
        let losses = (self.gateway.losses() - self.losses_when_settled) / 2;
        if losses == 0 {
            self.assert_expected(&stored);
        }
        // One loss splits a session's history once at most.
        let is_new = |(name, _): &(&String, &Log)| !self.ledger.expected.contains_key(*name);
        let new = stored.iter().filter(is_new);
        let origins = Vec::from_iter(new.filter_map(|(_, log)| log.recovered_from.as_ref()));
        for origin in &origins {
            let times = origins.iter().filter(|one| *one == origin).count();
            assert!(
                times <= losses as usize,
                "{origin} was recovered {times} times"
            );
        }
        self.ledger.settle(stored);
        self.losses_when_settled = self.gateway.losses();
    }

    /// Call when Redis has lost its data since `settle`, and nothing was written.
    pub async fn assert_unchanged(&mut self) {
        let stored = self.look().await;
        self.assert_expected(&stored);
        self.losses_when_settled = self.gateway.losses();
    }

    fn assert_expected(&mut self, stored: &Logs) {
        self.expected(MEMORIES_LOG);
        assert_eq!(
            describe(stored),
            describe(&self.ledger.expected),
            "{}",
            self.name
        );
    }
}

fn item_path(log: &str, item: &Item) -> String {
    match log {
        MEMORIES_LOG => format!("/memories/{}", item.id),
        chat => format!("/sessions/{chat}/messages/{}", item.id),
    }
}

/// `text` points to an item's text.
fn items(array: &Value, text: &str) -> Vec<Item> {
    let parse = |item: &Value| {
        let (number, edit) = item.pointer(text)?.as_str()?.split_once('.')?;
        Some(Item {
            id: item["id"].as_str()?.into(),
            number: number.parse().ok()?,
            edit: edit.parse().ok()?,
        })
    };
    Vec::from_iter(
        array
            .as_array()
            .unwrap()
            .iter()
            .map(|item| parse(item).unwrap()),
    )
}

/// All but the items' ids, on one line.
fn describe(logs: &Logs) -> String {
    let describe_one = |(name, log): (&String, &Log)| {
        let texts = log
            .items
            .iter()
            .map(|item| format!("{}.{}", item.number, item.edit));
        let flag = if log.archived { " archived" } else { "" };
        let origin = log.recovered_from.as_ref();
        let origin = origin.map_or(String::new(), |origin| format!(" from {origin}"));
        format!("{name}{flag}{origin} [{}]", Vec::from_iter(texts).join(" "))
    };
    Vec::from_iter(logs.iter().map(describe_one)).join(", ")
}
