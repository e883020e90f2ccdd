//! The names that the API gives to repairs.

use serde::Serialize;

/// Why a message, or a part of it, was left out or changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RepairReason)]
pub enum Reason {
    AbandonedCall,
    OrphanedResult,
    StrandedReasoning,
    StaleThinking,
    EmptyContent,
    ClippedResult,
    ClippedMessage,
    BeforeFirstUserMessage,
    Moved,
    Merged,
    LateResult,
    MovedSignature,
    InvalidArguments,
    EmptyResult,
    RepeatedId,
    ExtraCacheMark,
}
