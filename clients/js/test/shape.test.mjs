// What PraisonAI and the AI SDK need of a tool. The hosts themselves are not installed.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { test } from "node:test";
import { codeExecution } from "paddock-sandbox";

test("require() and import give the same function", () => {
  assert.equal(createRequire(import.meta.url)("paddock-sandbox").codeExecution, codeExecution);
});

test("a provider is sent a plain JSON Schema", () => {
  const tool = { ...codeExecution() };
  assert.deepEqual(Object.keys(tool), ["name", "description", "parameters", "inputSchema", "execute"]);
  assert.equal(tool.name, "executeCode");
  const sent = JSON.parse(JSON.stringify(tool.parameters));
  assert.deepEqual(sent, {
    type: "object",
    properties: { code: { type: "string", description: "The Python code to run." } },
    required: ["code"],
    additionalProperties: false,
  });
  assert.deepEqual(tool.inputSchema.jsonSchema, sent);
  tool.inputSchema["~standard"].jsonSchema.input({ target: "draft-07" }).required.push("changed");
  assert.deepEqual(tool.inputSchema["~standard"].jsonSchema.input({ target: "draft-07" }), sent);
});

test("both validators accept code and refuse anything else", () => {
  const { parameters, inputSchema } = codeExecution();
  for (const schema of [parameters, inputSchema]) {
    assert.equal(schema[Symbol.for("vercel.ai.schema")], true);
    assert.equal(schema[Symbol.for("vercel.ai.validator")], true);
    assert.deepEqual(schema.validate({ code: "x" }), { success: true, value: { code: "x" } });
    assert.ok(schema.validate({ code: 5 }).error instanceof Error);
    assert.deepEqual(schema["~standard"].validate({ code: "x" }), { value: { code: "x" } });
    assert.match(schema["~standard"].validate(null).issues[0].message, /string/);
  }
});

test("the model is told the limits", () => {
  const { description } = codeExecution({ timeoutMs: 30000, allowedImports: ["math"], debug: true });
  assert.match(description, /import only: math\. It is stopped after 30 s/);
});

test("a wrong option is refused at once", () => {
  assert.throws(() => codeExecution({ memoryLimits: 128 }), /no option "memoryLimits".*memoryLimit/);
  assert.throws(() => codeExecution({ language: "js" }), /language must be .*"javascript"/);
  assert.throws(() => codeExecution({ language: "javascript", allowedImports: [] }), /only Python/);
  assert.throws(() => codeExecution({ timeout: "30s" }), /timeout must be .* milliseconds/);
  assert.throws(() => codeExecution({ allowedImports: "math" }), /array/);
  assert.throws(() => codeExecution({ network: { allow: "pypi.org" } }), /network must be .* arrays/);
  assert.throws(() => codeExecution({ network: { hosts: [] } }), /allow, deny and services/);
});
