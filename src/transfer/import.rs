//! Import: a file is cut into batches of sessions, and each batch is parsed and counted off the
//! async workers while the one before it is stored.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join;
use futures_util::{Stream, StreamExt};
use tokio::time::timeout;

use super::decode::{TELLING_BYTES, Text};
use super::forms::{self, Incoming, Name};
use super::report::{Label, Report};
use super::save::{Item, OnConflict, Saver};
use super::scan::id_of_broken;
use super::split::{Flaw, Piece, Splitter};
use super::{LARGE_BYTES, Transfer};
use crate::chats::SessionRules;
use crate::cpu::compute;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::model::UserKey;
use crate::pace::Pace;
use crate::shares::Share;

/// Small enough that other requests wait only milliseconds behind one in the store.
const BATCH_BYTES: usize = 512 * 1024;
const BATCH_SESSIONS: usize = 256;
/// These bound what an import remembers, and end one of a wrong file early.
const MOST_SESSIONS: u64 = 1_000_000;
const MOST_FAILURES: u64 = 10_000;
/// Two tenants may each have a large session in memory, but there is room for only one past this.
const HUGE_BYTES: usize = 32 << 20;
/// An upload that stalls for this long gives way to the imports that wait behind it.
const STALL: Duration = Duration::from_secs(5);

/// Held for as long as a large session is in memory.
struct Turns {
    large: Share,
    huge: Share,
}

impl Turns {
    fn none(transfer: &Transfer, user: &UserKey) -> Self {
        Self {
            large: transfer.large_in.empty(&user.tenant),
            huge: transfer.huge_in.empty(&user.tenant),
        }
    }

    async fn take_for(&mut self, bytes: usize) {
        for (turn, past) in [(&mut self.large, LARGE_BYTES), (&mut self.huge, HUGE_BYTES)] {
            if bytes > past {
                turn.grow(1, 1).await;
            }
        }
    }
}

impl Transfer {
    pub async fn import(
        &self,
        user: &UserKey,
        file: impl Stream<Item = Result<Bytes>>,
        on_conflict: OnConflict,
    ) -> Result<Report> {
        user.require_named()?;
        let limits = &self.sessions.rules.limits;
        let place = (timeout(limits.client_timeout(), self.imports.take(&user.tenant, 1)).await)
            .map_err(|_| Error::Busy("too many imports are running"))?;
        let mut reader = Reader {
            transfer: self,
            user,
            file: pin!(file.fuse()),
            place,
            pace: Pace::new(STALL),
            received: 0,
            text: None,
            splitter: Some(Splitter::new(piece_limit(limits))),
            pieces: Vec::new(),
            twins: HashMap::new(),
        };
        let saver = Saver {
            transfer: self,
            user,
            on_conflict,
        };
        let mut report = Report::default();
        let mut next = reader.next_batch().await?;
        while let Some((items, turns)) = next {
            if report.failed >= MOST_FAILURES || report.total() >= MOST_SESSIONS {
                let stop = Error::invalid(format!(
                    "the rest of the file was not read: an import stops after {MOST_SESSIONS} \
                     items or {MOST_FAILURES} failures; send the rest apart"
                ));
                let line = items.first().map_or(0, |item| item.label.line);
                let label = Label {
                    line,
                    ..Label::default()
                };
                report.add(label, Err(stop));
                break;
            }
            let store = async {
                let _held_meanwhile = turns;
                saver.store(items, &mut report).await
            };
            let (stored, read) = join(store, reader.next_batch()).await;
            next = stored.and(read)?;
        }
        Ok(report)
    }
}

/// Room for the largest session with its envelopes, its settings and a good deal of white space.
fn piece_limit(limits: &Limits) -> usize {
    let envelopes = limits.max_session_messages as usize * 1024;
    (limits.max_session_bytes as usize).saturating_mul(2) + envelopes + 2 * limits.max_body_bytes
}

struct Reader<'a, S> {
    transfer: &'a Transfer,
    user: &'a UserKey,
    file: Pin<&'a mut S>,
    /// Among the imports in flight.
    place: Share,
    pace: Pace,
    received: u64,
    text: Option<Text>,
    /// `None` once the file has ended.
    splitter: Option<Splitter>,
    pieces: Vec<Piece>,
    /// How often each session without an id has come, by its digest.
    twins: HashMap<u64, u32>,
}

impl<S: Stream<Item = Result<Bytes>>> Reader<'_, S> {
    async fn next_batch(&mut self) -> Result<Option<(Vec<Item>, Turns)>> {
        let (mut turns, mut bytes) = (Turns::none(self.transfer, self.user), 0);
        while self.pieces.is_empty() || bytes < BATCH_BYTES && self.pieces.len() < BATCH_SESSIONS {
            let Some(mut splitter) = self.splitter.take() else {
                break;
            };
            let Some(chunk) = self.next_chunk(&turns).await? else {
                splitter.finish(&mut self.pieces);
                break;
            };
            turns.take_for(splitter.held_bytes()).await;
            bytes += chunk.len();
            let (mut text, mut pieces) = (self.text.take(), std::mem::take(&mut self.pieces));
            // Splitting is quick, but may take a second look at all that is held.
            let split = compute(splitter.held_bytes() / 16, move || {
                if let Some(text) = &mut text {
                    splitter.push(&text.decode(&chunk), &mut pieces);
                }
                (Some(splitter), text, pieces)
            });
            (self.splitter, self.text, self.pieces) = split.await;
        }
        let count = self.pieces.len().min(BATCH_SESSIONS);
        let pieces: Vec<_> = self.pieces.drain(..count).collect();
        if pieces.is_empty() {
            return Ok(None);
        }
        let mut items = self.parse(pieces).await;
        items.iter_mut().for_each(|item| self.name(item));
        Ok(Some((items, turns)))
    }

    async fn next_chunk(&mut self, turns: &Turns) -> Result<Option<Bytes>> {
        let mut chunk = self.receive(turns).await?;
        if let (None, Some(start)) = (&self.text, &mut chunk) {
            while start.len() < TELLING_BYTES
                && let Some(more) = self.receive(turns).await?
            {
                *start = [&start[..], &more].concat().into();
            }
            self.text = Some(Text::starting_with(start)?);
        }
        Ok(chunk)
    }

    async fn receive(&mut self, turns: &Turns) -> Result<Option<Bytes>> {
        let limits = &self.transfer.sessions.rules.limits;
        let held = [&self.place, &turns.large, &turns.huge];
        let chunk = self.pace.receive(self.file.next(), &held);
        let chunk =
            (timeout(limits.client_timeout(), chunk).await).map_err(|_| Error::BodyTimeout)??;
        self.received += chunk.as_ref().map_or(0, Bytes::len) as u64;
        check_import_size(self.received, limits).map(|()| chunk)
    }

    /// In two halves side by side: counting tokens is most of an import's work.
    fn parse(&self, mut pieces: Vec<Piece>) -> impl Future<Output = Vec<Item>> + use<S> {
        let halves = [pieces.split_off(pieces.len() / 2), pieces];
        let [second, first] = halves.map(|pieces| {
            let (rules, user) = (self.transfer.sessions.rules.clone(), self.user.clone());
            let read = move |piece| read_piece(piece, &rules, &user);
            compute(usize::MAX, move || {
                Vec::from_iter(pieces.into_iter().filter_map(read))
            })
        });
        async {
            let (mut first, second) = join(first, second).await;
            first.extend(second);
            first
        }
    }

    /// A session without an id is named after its content, so the same file gives the same ids.
    fn name(&mut self, item: &mut Item) {
        let name = match &item.incoming {
            Ok(Incoming::Session(incoming)) => &incoming.name,
            Ok(Incoming::Memory(memory)) => return item.label.memory_id = Some(memory.id.clone()),
            Err(_) => return,
        };
        item.label.session_id = Some(match name {
            Name::Given(id) => id.clone(),
            Name::Content(digest) => {
                let digest = digest.as_bytes();
                let brief = u64::from_le_bytes(std::array::from_fn(|at| digest[at]));
                let twins = self.twins.entry(brief).or_default();
                let name = blake3::keyed_hash(digest, &twins.to_le_bytes());
                *twins += 1;
                let bytes = std::array::from_fn(|at| name.as_bytes()[at]);
                let uuid = uuid::Builder::from_random_bytes(bytes).into_uuid();
                format!("chat_{uuid}")
            }
        });
    }
}

pub fn check_import_size(bytes: u64, limits: &Limits) -> Result<()> {
    let limit = limits.max_import_bytes;
    if bytes > limit {
        return Err(Error::BodyTooLarge(format!(
            "the file is larger than {limit} bytes; split it or raise limits.max_import_bytes"
        )));
    }
    Ok(())
}

/// `None` for an empty array, which holds no session.
fn read_piece(piece: Piece, rules: &SessionRules, user: &UserKey) -> Option<Item> {
    let incoming = match &piece.json {
        Ok(json) if json.starts_with(b"[") && json[1..].trim_ascii() == b"]" => return None,
        Ok(json) => forms::read(json.clone(), rules, user),
        Err(Flaw::TooLarge) => Err(rules.limits.session_full()),
        Err(Flaw::CutShort) => Err(Error::MalformedJson(
            "the file ends inside its array, so it may have been cut short".into(),
        )),
    };
    let broken = piece.json.ok().filter(|_| incoming.is_err());
    Some(Item {
        label: Label {
            line: piece.line,
            session_id: broken.and_then(|json| id_of_broken(&json)),
            memory_id: None,
        },
        incoming,
    })
}
