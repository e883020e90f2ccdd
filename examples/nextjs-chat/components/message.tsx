import { type ChatAddToolApproveResponseFunction, isToolUIPart, type UIMessage } from "ai";
import { Pencil, RefreshCw } from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import Markdown from "react-markdown";
import remarkGfm from "remark-gfm";
import { TextBox } from "./composer";
import { IconButton } from "./icon-button";
import { ToolCall } from "./tool-call";

interface Props {
  message: UIMessage;
  locked: boolean;
}

export function UserMessage({
  message,
  locked,
  onEdit,
}: Props & { onEdit: (text: string) => void }): ReactNode {
  const [editing, setEditing] = useState(false);
  const text = message.parts.map((part) => (part.type === "text" ? part.text : "")).join("");

  function save(form: FormData): void {
    const edited = form.get("text") as string;
    if (locked || !edited.trim()) return;
    setEditing(false);
    onEdit(edited);
  }

  if (editing) {
    return (
      <form className="editor" action={save}>
        <TextBox name="text" aria-label="Edited message" defaultValue={text} />
        <button type="button" onClick={() => setEditing(false)}>
          Cancel
        </button>
        <button className="primary" disabled={locked}>
          Save
        </button>
      </form>
    );
  }
  return (
    <article className="user">
      <IconButton icon={Pencil} label="Edit" disabled={locked} onClick={() => setEditing(true)} />
      <p>{text}</p>
    </article>
  );
}

interface AssistantProps extends Props {
  onRegenerate: () => void;
  /** Absent once the chat has moved past this message. */
  onApproval: ChatAddToolApproveResponseFunction | undefined;
}

export function AssistantMessage({
  message,
  locked,
  onRegenerate,
  onApproval,
}: AssistantProps): ReactNode {
  return (
    <article className="assistant">
      {message.parts.map((part, index) => {
        if (part.type === "text") return <Prose key={index} text={part.text} />;
        if (isToolUIPart(part)) return <ToolCall key={index} part={part} onApproval={onApproval} />;
        if (part.type !== "reasoning") return null;
        return (
          <details key={index}>
            <summary>Reasoning</summary>
            <Prose text={part.text} />
          </details>
        );
      })}
      <IconButton icon={RefreshCw} label="Regenerate" disabled={locked} onClick={onRegenerate} />
    </article>
  );
}

/** HTML shows as text. An image shows as a link, since loading it would call any server that the model names. */
const Prose = memo(function Prose({ text }: { text: string }): ReactNode {
  return (
    <div className="prose">
      <Markdown
        remarkPlugins={[remarkGfm]}
        components={{ img: ({ src, alt }) => <a href={src as string}>{alt || "image"}</a> }}
      >
        {text}
      </Markdown>
    </div>
  );
});
