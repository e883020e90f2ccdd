import { jsonSchema, type Tool, tool } from "ai";
import type { UserClient } from "../user.js";

const inputSchema = jsonSchema<{ text: string }>({
  type: "object",
  properties: {
    text: { type: "string", description: "The fact, as one sentence that stands on its own." },
  },
  required: ["text"],
  additionalProperties: false,
});

/** A tool with which the model stores a memory for `user`; `recall` brings it into later prompts. */
export function rememberTool(user: UserClient): Tool<{ text: string }, { id: string }> {
  return tool({
    description:
      "Remember a lasting fact or preference of the user for later conversations. " +
      "Not for passing details or secrets.",
    inputSchema,
    // The service checks `text`, and its refusal reaches the model as the tool's error.
    async execute({ text }, { abortSignal }) {
      const { id } = await user.memories.create({ text }, { signal: abortSignal });
      return { id };
    },
  });
}
