import type { UIMessage } from "ai";
import type { ReactNode } from "react";
import { loadChat } from "threadkeep/ai";
import { Chat } from "@/components/chat";
import { Notice } from "@/components/notice";
import { type ChatLink, Sidebar } from "@/components/sidebar";
import { explainServiceFailure } from "@/lib/failure";
import { model } from "@/lib/model";
import { currentUser } from "@/lib/threadkeep";

export default async function ChatPage({ params }: PageProps<"/chat/[id]">): Promise<ReactNode> {
  const id = decodeURIComponent((await params).id);
  const user = await currentUser();
  const chats: ChatLink[] = [];
  let messages: UIMessage[];
  try {
    messages = await loadChat(user.session(id));
    for await (const { sessionId, title } of user.iterateSessions({ limit: 200 })) {
      chats.push({ id: sessionId, title: title || "Untitled chat" });
    }
  } catch (error) {
    return (
      <main className="outage">
        <Notice>{explainServiceFailure(error)}</Notice>
      </main>
    );
  }

  return (
    <>
      <Sidebar chats={chats} openId={id} />
      <Chat key={id} id={id} initialMessages={messages} modelName={model?.modelId} />
    </>
  );
}
