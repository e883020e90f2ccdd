//! The title of a session whose caller set none: the start of its first user message.

use crate::cpu::compute;
use crate::error::Result;
use crate::llm::prose;
use crate::logs::{Change, Logs, Snapshot, Want};
use crate::message::{self, Facts, Kind};
use crate::model::{Entry, Head, LogKey, Record, Side, Title, TitleSource, message_bytes};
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
    let text = prose::opening(&first_words(entries, Kind::User)?);
    let source = TitleSource::Opening;
    Some(Title { text, source })
}

/// The text of the first message of this kind that has any.
pub fn first_words(entries: &[Entry], kind: Kind) -> Option<String> {
    let of_kind = (entries.iter()).filter(|entry| Facts::of(entry).kind() == kind);
    let mut texts = of_kind.map(|entry| message::text(&entry.message()));
    texts.find(|text| !text.is_empty())
}
