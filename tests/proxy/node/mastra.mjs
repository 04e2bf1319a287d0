// An ordinary Mastra program, on its own model router.
import { Agent } from "@mastra/core/agent";
import { createTool } from "@mastra/core/tools";
import { z } from "zod";

const lookup = createTool({
  id: "lookup",
  description: "Look an order up",
  inputSchema: z.object({ order: z.number().int() }),
  execute: async () => ({ status: "shipped" }),
});
const agent = (model) => new Agent({ id: "support", name: "Support", instructions: "Help.", model, tools: { lookup } });

console.log((await agent("openai/gpt-5").generate("Where is order 7?")).text);
console.log(await (await agent("anthropic/claude-sonnet-4-5").stream("Where is order 7?")).text);
