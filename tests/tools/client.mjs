// Lists and calls tools with the TypeScript SDK. Arguments: the address and the token.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token] = process.argv.slice(2);

async function use(query, name, args) {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url + query), { requestInit }));
  const { tools } = await client.listTools();
  const { content } = await client.callTool({ name, arguments: args });
  await client.close();
  return { tools: tools.length, reply: JSON.parse(content[0].text) };
}

const ours = await use("", "remember", { kind: "fact", key: "from", content: "TypeScript" });
const ruflos = await use("?tools=ruflo", "hive-mind_memory", { action: "get", key: "from" });
console.log(JSON.stringify([ours, ruflos]));
