import type { Metadata } from "next";
import type { ReactNode } from "react";
import "./base.css";
import "./sidebar.css";
import "./chat.css";

export const metadata: Metadata = { title: "threadkeep chat" };

export default function Layout({ children }: { children: ReactNode }): ReactNode {
  return (
    <html lang="en">
      <body>{children}</body>
    </html>
  );
}
