//! Seeded random writes, checked after each against a plain list.

use crate::support::*;

on_every_store!(a_transcript_follows_a_plain_list);

#[derive(Default)]
struct Model {
    /// Id, seq and text.
    entries: Vec<(String, u64, String)>,
    last_seq: u64,
}

impl Model {
    fn expected(entries: &[(String, u64, String)]) -> Value {
        json!(entries)
    }

    fn found(answer: &Value) -> Value {
        let entries = answer["entries"].as_array().unwrap().iter();
        entries
            .map(|entry| json!([entry["id"], entry["seq"], entry["message"]["content"]]))
            .collect()
    }

    /// Sends `known` and then `count` new entries, some with ids of our own.
    async fn send(
        &mut self,
        service: &Service,
        method: &str,
        known: &[Value],
        count: usize,
        rewind: bool,
    ) {
        let seqs = self.last_seq + 1..=self.last_seq + count as u64;
        let new = seqs.map(
            |seq| json!({"id": (seq % 3 == 0).then(|| format!("id{seq}")), "message": user(seq)}),
        );
        let mut body = json!({"entries": known.iter().cloned().chain(new).collect::<Value>()});
        if rewind {
            body["rewind"] = json!(true);
        }
        let written = service.send(method, MESSAGES, &[], body).await.ok();
        for id in &written["ids"].as_array().unwrap()[known.len()..] {
            self.last_seq += 1;
            self.entries.push((
                id.as_str().unwrap().into(),
                self.last_seq,
                self.last_seq.to_string(),
            ));
        }
    }

    async fn write(&mut self, service: &Service, random: &mut fastrand::Rng) {
        let at = random.usize(..self.entries.len().max(1));
        let Some((id, ..)) = self.entries.get(at).cloned() else {
            return self.send(service, "POST", &[], 12, false).await;
        };
        let text = format!("edit {}", random.u32(..));
        match random.u8(..20) {
            0 => {
                self.entries.clear();
                self.send(service, "PUT", &[], random.usize(..4), false)
                    .await;
            }
            1 => {
                self.entries.truncate(at + 1);
                let kept: Vec<_> = self
                    .entries
                    .iter()
                    .map(|(id, _, text)| entry(id, text))
                    .collect();
                self.send(service, "PUT", &kept, 2, false).await;
            }
            2 => {
                let removed = service.delete(&format!("{MESSAGES}?from={id}")).await.ok();
                assert_eq!(removed["removed"], self.entries.drain(at..).count());
            }
            3 => {
                let removed = service.delete(&format!("{MESSAGES}?last=2")).await.ok();
                let gone = self.entries.split_off(self.entries.len().saturating_sub(2));
                assert_eq!(Self::found(&removed), Self::expected(&gone));
            }
            4..=6 => {
                service
                    .delete(&format!("{MESSAGES}/{id}"))
                    .await
                    .expect(204);
                self.entries.remove(at);
            }
            kind @ 7..=10 => {
                self.entries[at].2.clone_from(&text);
                if kind == 7 {
                    self.entries.truncate(at + 1);
                }
                self.send(
                    service,
                    "POST",
                    &[entry(&id, &text)],
                    random.usize(..3),
                    kind == 7,
                )
                .await;
            }
            _ => {
                self.send(service, "POST", &[], random.usize(1..7), false)
                    .await
            }
        }
    }

    async fn check(&self, service: &Service, random: &mut fastrand::Rng) {
        let (seq, limit) = (random.u64(..=self.last_seq + 1), random.usize(1..12));
        let (query, candidates): (_, Vec<_>) = match random.u8(..3) {
            0 => (
                format!("/messages?after={seq}&"),
                self.entries.iter().filter(|entry| entry.1 > seq).collect(),
            ),
            1 => (
                format!("/messages?before={seq}&"),
                self.entries
                    .iter()
                    .rev()
                    .filter(|entry| entry.1 < seq)
                    .collect(),
            ),
            _ => ("?".into(), self.entries.iter().rev().collect()),
        };
        let mut expected: Vec<_> = candidates.iter().copied().take(limit).cloned().collect();
        expected.sort_by_key(|entry| entry.1);
        let page = service
            .get(&format!("{CHAT}{query}limit={limit}"))
            .await
            .ok();
        assert_eq!(Self::found(&page), Self::expected(&expected), "{query}");
        assert_eq!(page["hasMore"], candidates.len() > limit);
        if let Some(bytes) = page.get("byteCount") {
            let sizes = self
                .entries
                .iter()
                .map(|entry| user(&entry.2).to_string().len());
            assert_eq!(
                (bytes, &page["messageCount"]),
                (&json!(sizes.sum::<usize>()), &json!(self.entries.len()))
            );
        }
    }
}

async fn a_transcript_follows_a_plain_list(backend: &Backend) {
    let mut services = vec![backend.start()];
    if backend.url.starts_with("redis") {
        services.extend([
            backend.start(),
            backend.start_with(&[("STORE__CACHE_BYTES", "0")]),
        ]);
    }
    services[0].create_chat(json!({})).await;
    let (mut model, mut random) = (Model::default(), fastrand::Rng::with_seed(7));
    for _ in 0..400 {
        model
            .write(&services[random.usize(..services.len())], &mut random)
            .await;
        for _ in 0..2 {
            model
                .check(&services[random.usize(..services.len())], &mut random)
                .await;
        }
    }
}
