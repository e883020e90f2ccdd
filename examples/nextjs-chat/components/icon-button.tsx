import type { LucideIcon } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";

interface Props extends ComponentProps<"button"> {
  icon: LucideIcon;
  label: string;
}

export function IconButton({ icon: Icon, label, ...props }: Props): ReactNode {
  return (
    <button type="button" className="icon" title={label} aria-label={label} {...props}>
      <Icon />
    </button>
  );
}
