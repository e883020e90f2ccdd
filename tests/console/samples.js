// Model-written conversations.

const user = (content) => ({ role: "user", content });
const assistant = (content) => ({ role: "assistant", content });
const result = (id, value) => ({ role: "tool", tool_call_id: id, content: JSON.stringify(value) });
const call = (id, name, input) => ({
  role: "assistant",
  content: null,
  tool_calls: [{ id, type: "function", function: { name, arguments: JSON.stringify(input) } }],
});

export const TRIP = {
  sessionId: "lisbon",
  title: "Four days in Lisbon",
  tags: ["travel"],
  systemPrompt: "You plan trips. Be brief, and check prices before quoting them.",
  messages: [
    user("I have four days in Lisbon in May, and about 900 euros. Where do I start?"),
    assistant("With the flight, since it sets the rest of the budget. Where do you leave from?"),
    user("From Lyon, on the 14th, in the morning if possible."),
    call("c1", "find_flights", { from: "LYS", to: "LIS", date: "05-14" }),
    result("c1", [
      { leaves: "06:10", arrives: "07:40", euros: 142 },
      { leaves: "11:55", arrives: "13:25", euros: 118 },
    ]),
    assistant("The 06:10 is 142 euros and gives you a whole first day. The 11:55 is 118."),
    user("The early one. Which part of town is quiet but central?"),
    assistant("Príncipe Real: gardens, good food, and a short walk down to Chiado."),
    user("Is it hilly? My knee is not at its best."),
    assistant("It is. Baixa is the flat part, and the metro and the ferries are at its edge."),
    user("Find me a hotel in Príncipe Real all the same."),
    call("c2", "find_hotels", { area: "Príncipe Real", nights: 3 }),
    user("No, stop, you were right. Look in Baixa, with a lift."),
    call("c3", "find_hotels", { area: "Baixa", nights: 3, lift: true }),
    result("c3", [{ street: "Rua da Prata", eurosPerNight: 118, lift: true }]),
    assistant("There is one on Rua da Prata at 118 euros a night. That leaves you about 400."),
  ],
};

export const TRIP_SUMMARY = {
  text: "Four days in Lisbon from 14 May, with 900 euros. Flying from Lyon at 06:10 for 142.",
  throughSeq: 6,
};

const input = { city: "Oslo" };
const named = { name: "forecast" };

/** A call to `forecast` about Oslo, then its result "snow", in each message shape. */
export const TOOL_STEPS = {
  "chat completions": [call("c", "forecast", input), result("c", "snow")],
  responses: [
    { type: "function_call", call_id: "c", ...named, arguments: JSON.stringify(input) },
    { type: "function_call_output", call_id: "c", output: "snow" },
  ],
  "agents for JavaScript": [
    { type: "function_call", callId: "c", ...named, arguments: JSON.stringify(input) },
    { type: "function_call_result", callId: "c", ...named, output: { type: "text", text: "snow" } },
  ],
  anthropic: [
    assistant([{ type: "tool_use", id: "c", ...named, input }]),
    user([{ type: "tool_result", tool_use_id: "c", content: "snow" }]),
  ],
  "AI SDK UI": [
    {
      role: "assistant",
      parts: [
        {
          type: "tool-forecast",
          toolCallId: "c",
          state: "output-available",
          input,
          output: "snow",
        },
      ],
    },
  ],
  "AI SDK model": [
    assistant([{ type: "tool-call", toolCallId: "c", toolName: "forecast", input }]),
    {
      role: "tool",
      content: [{ type: "tool-result", toolCallId: "c", output: { value: "snow" } }],
    },
  ],
  langchain: [
    { type: "ai", data: { content: "", tool_calls: [{ id: "c", ...named, args: input }] } },
    { type: "tool", data: { content: "snow", tool_call_id: "c" } },
  ],
  gemini: [
    { role: "model", parts: [{ functionCall: { ...named, args: input } }] },
    { role: "user", parts: [{ functionResponse: { ...named, response: { sky: "snow" } } }] },
  ],
};
