// Written by `hivecenter connect opencode`, and removed by its --undo. It runs Hivecenter's hooks.
import { execFile } from "node:child_process";

const options = OPTIONS;

function hook(name, event) {
  const [program, ...words] = options.command;
  return new Promise((resolve, reject) => {
    const env = { ...process.env, ...options.env };
    const child = execFile(program, [...words, name], { env }, (error, output) =>
      error ? reject(error) : resolve(output ? JSON.parse(output).hookSpecificOutput : {}),
    );
    child.stdin.on("error", () => {}).end(JSON.stringify(event));
  });
}

export const Hivecenter = async ({ directory }) => {
  // One for each session, because a system prompt that changes cannot be cached.
  const briefings = new Map();
  return {
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!briefings.has(sessionID)) {
        const missing = (error) => ({ additionalContext: `Hivecenter's briefing is missing. ${error.message}` });
        briefings.set(sessionID, hook("start", {}).catch(missing));
      }
      system.push((await briefings.get(sessionID)).additionalContext);
    },
    "tool.execute.before": async ({ tool }, { args }) => {
      if (options.gate && tool === "bash") {
        const { permissionDecisionReason } = await hook("gate", { cwd: directory, tool_input: args });
        if (permissionDecisionReason) throw new Error(permissionDecisionReason);
      }
    },
  };
};
