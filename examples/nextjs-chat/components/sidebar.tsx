"use client";

import { Pencil, Plus, Spool, Trash2 } from "lucide-react";
import Link from "next/link";
import { type ReactNode, useState, useTransition } from "react";
import { deleteChat, newChat, renameChat } from "@/app/actions";
import { IconButton } from "./icon-button";

export interface ChatLink {
  id: string;
  title: string;
}

export function Sidebar({ chats, openId }: { chats: ChatLink[]; openId: string }): ReactNode {
  return (
    <nav className="sidebar" aria-label="Chats">
      <div className="brand">
        <Spool /> threadkeep
      </div>
      <form action={newChat}>
        <button>
          <Plus /> New chat
        </button>
      </form>
      <ul>
        {chats.map((chat) => (
          <ChatRow key={chat.id} {...chat} open={chat.id === openId} />
        ))}
      </ul>
    </nav>
  );
}

function ChatRow({ id, title, open }: ChatLink & { open: boolean }): ReactNode {
  const [renaming, setRenaming] = useState(false);
  const [pending, startTransition] = useTransition();

  function rename(form: FormData): void {
    setRenaming(false);
    const newTitle = (form.get("title") as string).trim();
    if (newTitle) startTransition(() => renameChat(id, newTitle));
  }

  function remove(): void {
    if (confirm(`Delete “${title}”?`)) startTransition(() => deleteChat(id, open));
  }

  if (renaming) {
    return (
      <li>
        <form action={rename}>
          <input
            name="title"
            aria-label="Title"
            defaultValue={title}
            maxLength={200}
            autoFocus
            onFocus={(event) => event.target.select()}
            onBlur={() => setRenaming(false)}
            onKeyDown={(event) => event.key === "Escape" && setRenaming(false)}
          />
        </form>
      </li>
    );
  }
  return (
    <li aria-busy={pending}>
      <Link
        href={`/chat/${encodeURIComponent(id)}`}
        prefetch={false}
        aria-current={open ? "page" : undefined}
      >
        {title}
      </Link>
      <IconButton icon={Pencil} label="Rename" onClick={() => setRenaming(true)} />
      <IconButton icon={Trash2} label="Delete" onClick={remove} />
    </li>
  );
}
