import "server-only";
import { cookies } from "next/headers";
import { redirect } from "next/navigation";
import { Threadkeep, type UserClient } from "threadkeep";
import { isUserId, USER_COOKIE } from "./identity";

// Reads THREADKEEP_URL and THREADKEEP_API_KEY.
const threadkeep = new Threadkeep();

/** The visitor's own corner of the service. Every read and write in the app starts here. */
export async function currentUser(): Promise<UserClient> {
  const userId = (await cookies()).get(USER_COOKIE)?.value;
  if (!isUserId(userId)) redirect("/");
  return threadkeep.user(userId);
}
