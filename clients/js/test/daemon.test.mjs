// Needs a daemon with the shipped policies. tests/e2e/test_javascript.py provides one.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { codeExecution } from "paddock-sandbox";

const limits = { timeout: 30000, memoryLimit: 128, allowedImports: ["math", "json", "datetime"] };
const run = (code, options = limits) => codeExecution(options).execute({ code });

const api = (method, path) =>
  fetch(`${process.env.PADDOCK_URL}/api/v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${process.env.PADDOCK_API_KEY}` },
  });

test("overlapping calculations give the right values", async () => {
  const { execute } = codeExecution(limits);
  const results = await Promise.all(
    [
      "import math; print(math.factorial(10))",
      "sum([n for n in range(2, 600) if all(n % d for d in range(2, n))][:100])",
      "import math; xs = range(1, 11); print(round(math.sqrt(sum((x - 5.5)**2 for x in xs) / 9), 4))",
      "a, b = 0, 1\nwhile b <= 1000: a, b = b, a + b\nprint(a, end='')\n'done'",
    ].map((code) => execute({ code })),
  );
  assert.deepEqual(
    results.map(({ output, error }) => error ?? output),
    ["3628800\n", "24133", "3.0277\n", "987\n'done'"],
  );
  const sent = JSON.parse(JSON.stringify(results[0]));
  assert.deepEqual(Object.keys(sent), ["output", "executionTime", "memoryUsed"]);
  assert.ok(sent.memoryUsed > 1 && sent.memoryUsed < 128);
});

test("the limits hold", async () => {
  assert.match((await run("import os")).error, /'os' is not allowed.*math, json, datetime/);
  assert.match((await run("b = b'x' * 200_000_000")).error, /128 ?MiB/);
  const endless = await run("print('begun')\nwhile True: pass", { ...limits, timeout: 500 });
  assert.equal(endless.output, "begun\n");
  assert.match(endless.error, /timeout/i);
  assert.ok(endless.executionTime >= 490);
});

test("the defaults work, and nothing lasts between calls", async () => {
  const tool = codeExecution();
  assert.equal((await tool.execute({ code: "x = open('kept', 'w').write('hi'); x" })).output, "2");
  assert.equal((await tool.execute({ code: "import os; 'x' in dir(), os.listdir()" })).output, "(False, ['data'])");
  assert.match((await run("1 / 0", { timeout: 60000 })).error, /ZeroDivisionError: division by zero/);
});

test("refusals and bad input are results, not exceptions", async () => {
  assert.match((await run(5)).error, /as a string/);
  assert.match((await run("1", { timeout: 3_600_000 })).error, /policy/);
  assert.match((await run("1", { policy: "nowhere" })).error, /nowhere/);
  assert.match((await run("1", { apiKey: `pdk_${"0".repeat(40)}` })).error, /key/);
});

for (const session of [false, true]) {
  test(`images and files stay out of the prompt (session: ${session})`, async () => {
    const tool = codeExecution({ session, returnFiles: true, env: { WORD: "東京" } });
    const result = await tool.execute({
      code: "import os, PIL.Image\nopen('a #1.txt', 'w').write(os.environ['WORD'])\nPIL.Image.new('L', (2, 2))",
    });
    await tool.close();
    assert.equal(Buffer.from(result.images[0].base64, "base64").toString("latin1", 1, 4), "PNG");
    assert.deepEqual(result.files, [{ path: "/home/user/a #1.txt", base64: Buffer.from("東京").toString("base64") }]);
    assert.doesNotMatch(JSON.stringify(result), /base64|iVBOR/);
  });
}

test("a session keeps variables through a cancelled call, and admits when it has ended", async () => {
  const live = async () => (await (await api("GET", "sessions?state=live")).json()).sessions;
  const tool = codeExecution({ session: true });
  await tool.execute({ code: "x = 41" });
  const cancelled = await tool.execute({ code: "while True: pass" }, { signal: AbortSignal.timeout(500) });
  assert.match(cancelled.error, /cancelled/);
  assert.equal((await tool.execute({ code: "x + 1" })).output, "42");

  const [{ id, policy }] = await live();
  assert.equal(policy, "compute");
  await api("DELETE", `sessions/${id}`);
  assert.match((await tool.execute({ code: "'x' in dir()" })).output, /are gone.*\nFalse$/);
  await tool.close();
  assert.deepEqual(await live(), []);
});

test("a broken reply is retried under the same idempotency key, and an outage is explained", async () => {
  const keys = [];
  const server = createServer((request, response) => {
    keys.push(request.headers["idempotency-key"]);
    response.end("event: started\ndata: {}\n\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { error } = await run("1", { url: `http://127.0.0.1:${server.address().port}`, apiKey: "none" });
  server.close();
  assert.match(error, /Cannot reach Paddock at http:\/\/127\.0\.0\.1.*ended early/);
  assert.equal(keys.length, 4);
  assert.equal(new Set(keys).size, 1);
});
