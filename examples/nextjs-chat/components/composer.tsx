import { ArrowUp, Square } from "lucide-react";
import { type ComponentProps, type ReactNode, type SubmitEvent, useState } from "react";
import { IconButton } from "./icon-button";

/** Grows with its text. Enter submits the form, unless it only confirms an input method's choice. */
export function TextBox(props: ComponentProps<"textarea">): ReactNode {
  return (
    <textarea
      rows={1}
      autoFocus
      onKeyDown={(event) => {
        if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
        event.preventDefault();
        event.currentTarget.form?.requestSubmit();
      }}
      {...props}
    />
  );
}

interface Props {
  busy: boolean;
  disabled: boolean;
  onSend: (text: string) => void;
  onStop: () => void;
}

export function Composer({ busy, disabled, onSend, onStop }: Props): ReactNode {
  const [text, setText] = useState("");
  const blank = text.trim() === "";

  function submit(event: SubmitEvent): void {
    event.preventDefault();
    if (busy || blank) return;
    onSend(text);
    setText("");
  }

  return (
    <form className="composer" onSubmit={submit}>
      <TextBox
        aria-label="Message"
        placeholder="Send a message"
        disabled={disabled}
        value={text}
        onChange={(event) => setText(event.target.value)}
      />
      {busy ? (
        <IconButton
          key="stop"
          icon={Square}
          label="Stop"
          className="icon primary"
          onClick={onStop}
        />
      ) : (
        <IconButton
          icon={ArrowUp}
          label="Send"
          className="icon primary"
          type="submit"
          disabled={blank}
        />
      )}
    </form>
  );
}
