import { type NextRequest, NextResponse } from "next/server";
import { isUserId, USER_COOKIE } from "@/lib/identity";

const YEAR_SECONDS = 365 * 24 * 60 * 60;

/** Gives a first-time visitor an identity, in time for the page that they asked for. */
export function proxy(request: NextRequest): NextResponse {
  if (isUserId(request.cookies.get(USER_COOKIE)?.value)) return NextResponse.next();

  const userId = crypto.randomUUID();
  request.cookies.set(USER_COOKIE, userId);
  const response = NextResponse.next({ request });
  response.cookies.set(USER_COOKIE, userId, {
    httpOnly: true,
    sameSite: "lax",
    secure: request.nextUrl.protocol === "https:",
    maxAge: YEAR_SECONDS,
  });
  return response;
}

export const config = { matcher: ["/", "/chat/:id"] };
