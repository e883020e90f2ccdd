import { CircleAlert } from "lucide-react";
import type { ReactNode } from "react";

export function Notice({
  children,
  action,
}: {
  children: ReactNode;
  action?: ReactNode;
}): ReactNode {
  return (
    <div className="notice" role="alert">
      <CircleAlert />
      <p>{children}</p>
      {action}
    </div>
  );
}
