//! What an import answers.

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::Error;

/// Past this many results, only failures are listed.
const MOST_RESULTS: usize = 200_000;

#[derive(Default, Serialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    pub imported: u64,
    pub skipped: u64,
    pub failed: u64,
    /// In the order of the file. After the first 200,000, failures only.
    pub results: Vec<Outcome>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ImportResult)]
pub struct Outcome {
    /// Its place in the file, from 0.
    pub index: u64,
    /// The line that it starts on, from 1.
    pub line: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub memory_id: Option<String>,
    pub status: Status,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub error: Option<Box<Failure>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ImportStatus)]
pub enum Status {
    Imported,
    Skipped,
    Failed,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ImportFailure)]
pub struct Failure {
    code: &'static str,
    detail: String,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            code: error.status_and_code().1,
            // Errors speak of a request's body, which here is one item of a file.
            detail: error.detail().replacen("the body", "the item", 1),
        }
    }
}

/// Where an item is in the file, and its id as far as that is known.
#[derive(Clone, Default)]
pub struct Label {
    pub line: u64,
    pub session_id: Option<String>,
    pub memory_id: Option<String>,
}

impl Report {
    pub fn total(&self) -> u64 {
        self.imported + self.skipped + self.failed
    }

    pub fn add(&mut self, label: Label, outcome: Result<Status, Error>) {
        let (index, status) = (self.total(), *outcome.as_ref().unwrap_or(&Status::Failed));
        *match status {
            Status::Imported => &mut self.imported,
            Status::Skipped => &mut self.skipped,
            Status::Failed => &mut self.failed,
        } += 1;
        if status == Status::Failed || self.results.len() < MOST_RESULTS {
            self.results.push(Outcome {
                index,
                line: label.line,
                session_id: label.session_id,
                memory_id: label.memory_id,
                status,
                error: outcome.err().map(|error| Box::new((&error).into())),
            });
        }
    }
}
