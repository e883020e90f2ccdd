"use client";

import { useChat } from "@ai-sdk/react";
import { lastAssistantMessageIsCompleteWithApprovalResponses, type UIMessage } from "ai";
import { useRouter } from "next/navigation";
import type { ReactNode } from "react";
import { Composer } from "./composer";
import { AssistantMessage, UserMessage } from "./message";
import { Notice } from "./notice";

interface Props {
  id: string;
  initialMessages: UIMessage[];
  modelName: string | undefined;
}

export function Chat({ id, initialMessages, modelName }: Props): ReactNode {
  const router = useRouter();
  const { messages, status, error, sendMessage, regenerate, stop, addToolApprovalResponse } =
    useChat({
      id,
      messages: initialMessages,
      throttle: 50,
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
      // The sidebar's titles and order come from the server.
      onFinish: () => router.refresh(),
    });
  const busy = status === "submitted" || status === "streaming";
  const locked = busy || !modelName;

  return (
    <main className="chat">
      <div className="scroller">
        <div className="transcript" role="log" aria-busy={busy}>
          {messages.length === 0 && (
            <header className="welcome">
              <h1>What’s on your mind?</h1>
              <p>Your chats are kept. Reload, edit, regenerate, or ask me to remember something.</p>
            </header>
          )}
          {messages.map((message) =>
            message.role === "user" ? (
              <UserMessage
                key={message.id}
                message={message}
                locked={locked}
                onEdit={(text) => void sendMessage({ text, messageId: message.id })}
              />
            ) : (
              message.role === "assistant" && (
                <AssistantMessage
                  key={message.id}
                  message={message}
                  locked={locked}
                  onRegenerate={() => void regenerate({ messageId: message.id })}
                  onApproval={message === messages.at(-1) ? addToolApprovalResponse : undefined}
                />
              )
            ),
          )}
          {busy && <div className="pulse" />}
        </div>
      </div>
      <footer>
        {error && (
          <Notice action={<button onClick={() => void regenerate()}>Try again</button>}>
            {error.message}
          </Notice>
        )}
        {!modelName && (
          <Notice>
            No model is set. Copy <code>.env.example</code> to <code>.env.local</code>, fill in{" "}
            <code>OPENAI_MODEL</code> and its server, and restart.
          </Notice>
        )}
        <Composer
          busy={busy}
          disabled={!modelName}
          onSend={(text) => void sendMessage({ text })}
          onStop={() => void stop()}
        />
        <small>{modelName}</small>
      </footer>
    </main>
  );
}
