//! One file for each shape. To add one, implement [`Shape`], list it here and raise the parser's
//! version in [`super::facts`].

mod adk;
mod ai_sdk;
mod ai_sdk_ui;
mod anthropic;
mod bedrock;
mod chat;
mod gemini;
mod interactions;
mod langchain;
mod ollama;
mod pydantic_ai;
mod responses;

use super::shape::Shape;

/// The first that knows a message or a block reads it.
pub const SHAPES: &[&dyn Shape] = &[
    &chat::Chat,
    &anthropic::Anthropic,
    &ai_sdk_ui::AiSdkUi,
    &ai_sdk::AiSdk,
    &pydantic_ai::PydanticAi,
    &adk::Adk,
    &gemini::Gemini,
    &bedrock::Bedrock,
    &interactions::Interactions,
    &responses::Responses,
    &langchain::LangChain,
    &ollama::Ollama,
];
