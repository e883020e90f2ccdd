//! The title of a session whose caller set none: the start of its first user message, until the
//! model has a better one. Neither outlives the words that it was made from.

use crate::cpu::compute;
use crate::error::Result;
use crate::llm::titles;
use crate::logs::{Change, Cursor, Logs, Snapshot, Want};
use crate::message::{self, Facts, Kind};
use crate::model::{
    Entry, Head, LogKey, Record, Seq, Side, Stamp, Title, TitleSource, message_bytes,
};
use crate::retry::retrying;

/// How many entries from each end are searched for words: an agent can take many steps to reply.
const SEARCHED: u32 = 16;

pub(super) async fn of_new_session(entries: &[Entry]) -> Option<Title> {
    let by_user = entries
        .iter()
        .filter(|entry| Facts::of(entry).kind() == Kind::User);
    let entries = Vec::from_iter(by_user.take(SEARCHED as usize).cloned());
    compute(message_bytes(&entries), move || opening(&entries)).await
}

/// Answers with the head as it then is.
pub(super) async fn set_from_opening(logs: &Logs, key: &LogKey) -> Result<Head> {
    retrying(|| async {
        let session = logs.open_hot(key, Want::Newest(SEARCHED), false).await?;
        if session.record.title.is_none()
            && let Some(title) = read_both_ends(&session, opening).await?
        {
            return set(logs, &session, title).await;
        }
        Ok(session.head)
    })
    .await
}

pub async fn set(logs: &Logs, session: &Snapshot, title: Title) -> Result<Head> {
    let record = Record {
        title: Some(title),
        ..Record::clone(&session.record)
    };
    logs.commit_in_background(session, Change::of_record(record))
        .await
}

/// Adds to `change` a title made from what it leaves, if it takes away the source of the old one.
pub(super) async fn follow(session: &Snapshot, change: &mut Change) -> Result<()> {
    let title = session.record.title.as_ref();
    // A clear takes the title with it, as it does the summary.
    let Some(title) = title.filter(|title| title.source != TitleSource::Caller && !change.clear)
    else {
        return Ok(());
    };
    let edited = (change.replace.iter()).map(|(old, new)| (old, new.stamped(old.stamp())));
    let reworded = edited.filter(|(old, new)| !new.same_message(old));
    let mut touched = Vec::from_iter(reworded.map(|(old, new)| (old.clone(), Some(new))));
    touched.extend(change.remove.iter().map(|old| (old.clone(), None)));
    if touched.is_empty() {
        return Ok(());
    }
    if title.source == TitleSource::Model
        && let Some(seqs) = shown_to_model(session, title).await?
    {
        touched.retain(|(old, _)| seqs.contains(&old.seq));
    }
    if is_outdated(session, title, touched).await? {
        let left = both_ends_after(session, change).await?;
        let record = (change.record).get_or_insert_with(|| Record::clone(&session.record));
        record.title = of_new_session(&left).await;
    }
    Ok(())
}

/// Whether any of the `touched` entries outdates the title. Removed ones may be outlines, whose
/// words are read a batch at a time.
async fn is_outdated(
    session: &Snapshot,
    title: &Title,
    touched: Vec<(Entry, Option<Entry>)>,
) -> Result<bool> {
    let any_outdates = async |touched: Vec<(Entry, Option<Entry>)>| {
        let (bytes, title) = (
            touched.iter().map(|(old, _)| old.message_len()).sum(),
            title.clone(),
        );
        compute(bytes, move || {
            touched
                .iter()
                .any(|(old, new)| outdates(&title, old, new.as_ref()))
        })
        .await
    };
    let (mut outlines, whole): (Vec<_>, _) =
        touched.into_iter().partition(|(old, _)| old.is_outline());
    if any_outdates(whole).await {
        return Ok(true);
    }
    outlines.retain(|(old, _)| {
        title.source == TitleSource::Model || Facts::of(old).kind() == Kind::User
    });
    let seqs = Vec::from_iter(outlines.iter().map(|(old, _)| old.seq));
    let Some((first, &last)) = seqs.first().zip(seqs.last()) else {
        return Ok(false);
    };
    let mut cursor = Cursor::between(first - 1, last);
    while let Some(mut batch) = cursor.next(session).await? {
        batch.retain(|old| seqs.binary_search(&old.seq).is_ok());
        if any_outdates(batch.into_iter().map(|old| (old, None)).collect()).await {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The seqs that the model's title was made from, or `None` if they could be any.
async fn shown_to_model(session: &Snapshot, title: &Title) -> Result<Option<Vec<Seq>>> {
    if !title.made_from.is_empty() {
        return Ok(Some(title.made_from.clone()));
    }
    let first = session.range(Side::After(0), SEARCHED).await?;
    let exchange = compute(message_bytes(&first), move || Exchange::first(&first)).await;
    Ok(exchange.map(|exchange| exchange.seqs.into()))
}

/// Whether `title` may hold words that are lost when `old` gives way to `new`, or to nothing.
fn outdates(title: &Title, old: &Entry, new: Option<&Entry>) -> bool {
    let words = |entry: &Entry| message::text(&entry.message());
    let left = || new.map(words).unwrap_or_default();
    match (title.source, Facts::of(old).kind()) {
        (TitleSource::Opening, Kind::User) => {
            // Format 1 took the start of the whole message.
            let whole = words(old);
            let is_source = |text: &str| titles::start_of(text) == title.text;
            is_source(&titles::own_words(&whole)) || is_source(&whole)
        }
        (TitleSource::Model, Kind::User) => left() != words(old),
        // A reply that is saved as it streams only grows.
        (TitleSource::Model, Kind::Assistant) => !left().starts_with(&words(old)),
        _ => false,
    }
}

/// The first entries and the newest ones, as `change` leaves them.
async fn both_ends_after(session: &Snapshot, change: &Change) -> Result<Vec<Entry>> {
    let mut entries = session.range(Side::After(0), SEARCHED).await?;
    entries.extend(session.range(Side::Before(Seq::MAX), SEARCHED).await?);
    let is_removed = |seq| {
        change
            .remove
            .binary_search_by_key(&seq, |it| it.seq)
            .is_ok()
    };
    entries.retain(|entry| !is_removed(entry.seq));
    let edited = (change.replace.iter()).map(|(old, new)| new.stamped(old.stamp()));
    let appended = (change.append.iter().zip(session.head.last_seq + 1..)).map(|(new, seq)| {
        new.stamped(Stamp {
            seq,
            op: session.head.version,
            micros: 0,
        })
    });
    // Of two entries with one seq, the earlier in this list stays.
    let mut entries = Vec::from_iter(edited.chain(entries).chain(appended));
    entries.sort_by_key(|entry| entry.seq);
    entries.dedup_by_key(|entry| entry.seq);
    Ok(entries)
}

/// Runs `read` on the first entries and the newest ones.
pub async fn read_both_ends<T: Send + 'static>(
    session: &Snapshot,
    read: fn(&[Entry]) -> T,
) -> Result<T> {
    let mut entries = session.range(Side::After(0), SEARCHED).await?;
    entries.extend_from_slice(session.newest(SEARCHED));
    Ok(compute(message_bytes(&entries), move || read(&entries)).await)
}

fn opening(entries: &[Entry]) -> Option<Title> {
    let (_, words) = first_words(entries, Kind::User)?;
    Some(Title::new(titles::start_of(&words), TitleSource::Opening))
}

/// What the model makes a title from.
#[derive(PartialEq)]
pub struct Exchange {
    pub question: String,
    pub reply: String,
    pub seqs: [Seq; 2],
}

impl Exchange {
    pub fn first(entries: &[Entry]) -> Option<Self> {
        let is_users = |entry: &Entry| Facts::of(entry).kind() == Kind::User;
        let entries = &entries[entries.iter().position(is_users)?..];
        let (replied_at, reply) = first_words(entries, Kind::Assistant)?;
        let (asked_at, question) = first_words(entries, Kind::User)?;
        let seqs = [asked_at, replied_at];
        Some(Self {
            question,
            reply,
            seqs,
        })
    }
}

/// The seq and the words of the first message of this kind that has any.
fn first_words(entries: &[Entry], kind: Kind) -> Option<(Seq, String)> {
    let of_kind = (entries.iter()).filter(|entry| Facts::of(entry).kind() == kind);
    let words = |entry: &Entry| match (kind, message::text(&entry.message())) {
        (Kind::User, text) => titles::own_words(&text),
        (_, text) => text,
    };
    let mut texts = of_kind.map(|entry| (entry.seq, words(entry)));
    texts.find(|(_, text)| !text.is_empty())
}
