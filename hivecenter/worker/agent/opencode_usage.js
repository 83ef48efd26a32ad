// A plugin for opencode, whose reply to a turn counts only the last of that turn's model calls.
// After each call this sends the session's running total, over the protocol on standard output.

export const HivecenterUsage = async () => {
  const calls = new Map();
  return {
    event: async ({ event }) => {
      const part = event.type === "message.part.updated" && event.properties.part;
      if (part?.type !== "step-finish") return;
      calls.set(part.id, part.tokens);
      const sum = (count) => [...calls.values()].reduce((total, tokens) => total + count(tokens), 0);
      const outputTokens = sum((tokens) => tokens.output + tokens.reasoning);
      const totalTokens = outputTokens + sum((tokens) => tokens.input + tokens.cache.write);
      const update = { sessionUpdate: "usage_update", used: 0, size: 0, cumulativeUsage: { totalTokens, outputTokens } };
      const message = { jsonrpc: "2.0", method: "session/update", params: { sessionId: part.sessionID, update } };
      process.stdout.write(`${JSON.stringify(message)}\n`);
    },
  };
};
