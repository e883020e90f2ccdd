import "server-only";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";

const { OPENAI_BASE_URL, OPENAI_MODEL, OPENAI_API_KEY } = process.env;

const provider = createOpenAICompatible({
  name: "openai",
  baseURL: OPENAI_BASE_URL || "https://api.openai.com/v1",
  apiKey: OPENAI_API_KEY,
});

export const model = OPENAI_MODEL ? provider.chatModel(OPENAI_MODEL) : undefined;
