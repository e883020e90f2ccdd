//! What a context says about messages that it sends, and cannot vouch for.

use serde::Serialize;

use crate::message::{Facts, Kind};
use crate::model::Entry;

/// Something about the prompt that its caller should know.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Warning {
    code: Code,
    /// For people. Its wording may change.
    detail: String,
}

#[derive(Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = WarningCode)]
enum Code {
    UnknownShape,
}

pub fn about<'a>(sent: impl Iterator<Item = &'a Entry>) -> Vec<Warning> {
    let mut unknown = sent.filter(|entry| Facts::of(entry).kind() == Kind::Unknown);
    let warning = unknown.next().map(|first| Warning {
        code: Code::UnknownShape,
        detail: format!(
            "{} of the messages, starting with `{}`, had no known shape. Each is taken for a turn \
             and is not repaired, so the window may part a call from its result.",
            1 + unknown.count(),
            first.id(),
        ),
    });
    Vec::from_iter(warning)
}
