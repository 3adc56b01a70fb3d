import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, getToolName, isToolUIPart } from "ai";
import { useState } from "react";
import { createRoot } from "react-dom/client";

const root = document.getElementById("chat");
const api = "/chat";
const headers = { "X-CSRFToken": root.dataset.csrf };
const transport = new DefaultChatTransport({ api, headers });
const history = () => fetch(api).then((response) => response.json());

function Part({ part }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (!isToolUIPart(part)) return null;
  return <p className="tool">{getToolName(part)}: {part.output ?? part.errorText ?? (part.state === "output-denied" ? "denied" : "…")}</p>;
}

function Chat({ earlier }) {
  const { messages, sendMessage, status, error } = useChat({ messages: earlier, transport, resume: true });
  const [text, setText] = useState("");
  const isBusy = status === "submitted" || status === "streaming";

  function send(event) {
    event.preventDefault();
    sendMessage({ text });
    setText("");
  }

  return (
    <>
      {messages.map(({ id, role, parts, metadata }) => (
        <article key={id} className={role}>
          {parts.map((part, place) => <Part key={place} part={part} />)}
          {metadata?.waitingFor?.length > 0 && <small>A colleague has to approve this.</small>}
          {metadata?.status === "cancelled" && <small>Stopped</small>}
        </article>
      ))}
      {error && <p role="alert">{error.message}</p>}
      <form onSubmit={send}>
        <input aria-label="Message" value={text} onChange={(event) => setText(event.target.value)} required autoFocus />
        <button disabled={isBusy}>Send</button>
        <button type="button" disabled={!isBusy} onClick={() => fetch(api, { method: "DELETE", headers })}>Stop</button>
      </form>
    </>
  );
}

history().then((earlier) => createRoot(root).render(<Chat earlier={earlier} />));
