// An ordinary Vercel AI SDK program. The model may call `refund` only in the second step.
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const order = z.object({ order: z.number().int().describe("The order's number") });
const settings = {
  prompt: "Where is order 7?",
  tools: {
    lookup: tool({ description: "Look an order up", inputSchema: order, execute: async () => "shipped" }),
    refund: tool({ description: "Refund an order", inputSchema: order, execute: async () => "refunded" }),
  },
  prepareStep: ({ stepNumber }) => (stepNumber === 0 ? { activeTools: ["lookup"] } : {}),
  stopWhen: stepCountIs(3),
};

console.log((await generateText({ model: openai("gpt-5"), ...settings })).text);
console.log(await streamText({ model: openai.chat("gpt-5"), ...settings }).text);
console.log(await streamText({ model: anthropic("claude-sonnet-4-5"), ...settings }).text);
