import type { ChatAddToolApproveResponseFunction, DynamicToolUIPart, ToolUIPart } from "ai";
import { Bookmark } from "lucide-react";
import type { ReactNode } from "react";

const LABELS: Record<ToolUIPart["state"], string> = {
  "input-streaming": "Remember",
  "input-available": "Remember",
  "approval-requested": "Remember this?",
  "approval-responded": "Answered",
  "output-available": "Remembered",
  "output-denied": "Not remembered",
  "output-error": "Could not remember",
};

interface Props {
  part: ToolUIPart | DynamicToolUIPart;
  onApproval: ChatAddToolApproveResponseFunction | undefined;
}

/** A call of `remember`, the app's one tool. */
export function ToolCall({ part, onApproval }: Props): ReactNode {
  const { text } = (part.input ?? {}) as { text?: unknown };
  return (
    <div className="tool">
      <Bookmark />
      <p>
        <b>{LABELS[part.state]}</b> {typeof text === "string" && text}
      </p>
      {part.state === "approval-requested" && onApproval && (
        <>
          <button onClick={() => void onApproval({ id: part.approval.id, approved: false })}>
            Deny
          </button>
          <button
            className="primary"
            onClick={() => void onApproval({ id: part.approval.id, approved: true })}
          >
            Allow
          </button>
        </>
      )}
    </div>
  );
}
