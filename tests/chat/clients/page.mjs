// A chat page on a protocol's real client, with no browser. Each line of input is a call, and gets a line of output.
import { createInterface } from "node:readline";

async function vercel(version, { url, headers, thread }) {
  const sdk = await import(`ai${version}`);
  const state = {
    status: "ready",
    messages: await (await fetch(`${url}/${thread}`, { headers })).json(),
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (place, message) => (state.messages[place] = structuredClone(message)),
    snapshot: (value) => structuredClone(value),
  };
  const chat = new (class extends sdk.AbstractChat {})({
    id: thread,
    state,
    transport: new sdk.DefaultChatTransport({ api: url, headers }),
    sendAutomaticallyWhen: sdk.lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const line = (role, part) => {
    if (part.type === "text") return `${role}: ${part.text}`;
    if (part.type === "file") return `${role}: ${part.url}`;
    const ending = part.state === "output-denied" ? "denied" : (part.output ?? part.errorText ?? "open");
    return part.toolCallId && `${sdk.getToolName(part)}: ${ending}`;
  };
  const asked = () => chat.messages.flatMap((it) => it.parts).filter((part) => part.state === "approval-requested");
  chat.resumeStream();
  return {
    send: (text, png) => chat.sendMessage({ text, files: png && [{ type: "file", mediaType: "image/png", url: `data:image/png;base64,${png}` }] }),
    decide: (approved) => asked().map((part) => chat.addToolApprovalResponse({ id: part.approval.id, approved, reason: "No" })),
    regenerate: () => chat.regenerate(),
    look: () => ({
      lines: chat.messages.flatMap(({ role, parts }) => parts.map((part) => line(role, part))).filter(Boolean),
      asked: asked().map((part) => part.input),
      busy: ["submitted", "streaming"].includes(chat.status),
      error: chat.error?.message ?? null,
    }),
  };
}

async function agUi({ url, headers, thread }) {
  const { HttpAgent } = await import("@ag-ui/client");
  const agent = new HttpAgent({ url, headers, threadId: thread });
  let error = null;
  let running = Promise.resolve();
  let open = 0;
  const run = (prepare) => {
    open += 1;
    running = running
      .then(() => ((error = null), agent.runAgent(prepare(), { onRunErrorEvent: ({ event }) => void (error = event.message) })))
      .catch((cause) => (error ??= cause.message))
      .finally(() => (open -= 1));
  };
  const lines = ({ role, content, toolCalls = [] }) => {
    const result = (call) => agent.messages.find((it) => it.toolCallId === call.id)?.content ?? "open";
    const pieces = role === "tool" ? [] : [content ?? []].flat();
    const shown = (it) => it.text ?? (it.source ? `data:${it.source.mimeType};base64,${it.source.value}` : it);
    return [...pieces.map((it) => `${role}: ${shown(it)}`), ...toolCalls.map((call) => `${call.function.name}: ${result(call)}`)];
  };
  run(() => ({}));
  return {
    send: (text, png) => run(() => {
      const content = png ? [{ type: "image", source: { type: "data", value: png, mimeType: "image/png" } }, { type: "text", text }] : text;
      agent.addMessage({ id: `m${Math.random()}`, role: "user", content });
      return { resume: agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" })) };
    }),
    decide: (approved) => run(() => ({
      resume: agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved", payload: { approved, reason: "denied" } })),
    })),
    look: () => ({
      lines: agent.messages.flatMap(lines),
      asked: open ? [] : agent.pendingInterrupts.map((it) => it.metadata.args),
      busy: open > 0,
      error,
    }),
  };
}

const pages = [];
for await (const line of createInterface({ input: process.stdin })) {
  const [page, action, ...given] = JSON.parse(line);
  if (action === "open") {
    pages[page] = await (given[0] === "ag-ui" ? agUi(given[1]) : vercel(given[0].at(-1), given[1]));
  } else if (action !== "look") {
    pages[page][action](...given);
  }
  console.log(JSON.stringify(pages[page].look()));
}
process.exit();
