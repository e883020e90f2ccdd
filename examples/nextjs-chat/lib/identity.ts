import { z } from "zod";

export const USER_COOKIE = "threadkeep-user";

/**
 * The cookie is a random id that nobody else can guess, and stands in for your own sign-in.
 * Only ids of that form pass, so that a visitor cannot name another app's user, such as `ada`.
 */
export function isUserId(value: string | undefined): value is string {
  return z.uuidv4().safeParse(value).success;
}
