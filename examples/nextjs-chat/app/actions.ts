"use server";

import { refresh } from "next/cache";
import { redirect } from "next/navigation";
import { connection } from "next/server";
import { unlessMissing } from "threadkeep";
import { currentUser } from "@/lib/threadkeep";

/** A new chat is only an address: nothing is stored until its first message. */
export async function newChat(): Promise<never> {
  // Wait for a request, or the build would choose one id for everybody.
  await connection();
  redirect(`/chat/${crypto.randomUUID()}`);
}

export async function renameChat(id: string, title: string): Promise<void> {
  const user = await currentUser();
  await unlessMissing(user.session(id).update({ title }));
  refresh();
}

export async function deleteChat(id: string, isOpen: boolean): Promise<void> {
  const user = await currentUser();
  await user.session(id).delete();
  if (isOpen) await newChat();
  refresh();
}
