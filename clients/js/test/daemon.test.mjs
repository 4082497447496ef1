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
  assert.equal((await tool.execute({ code: "import os; 'x' in dir(), [name for name in os.listdir() if name[0] != '.']" })).output, "(False, ['data'])");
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

test("a named session outlasts close() and a sleep, and each user has their own", async () => {
  const named = async (user) => (await (await api("GET", `sessions?name=notes&user=${user}`)).json()).sessions;
  const first = codeExecution({ session: "notes", user: "ada" });
  await first.execute({ code: "x = 41; numbers = (n for n in [1])" });
  await first.close();
  const [{ id, policy }] = await named("ada");
  assert.equal(policy, "analysis");
  assert.equal((await api("POST", `sessions/${id}/sleep`)).status, 200);

  const later = codeExecution({ session: "notes", user: "ada" });
  const woken = await later.execute({ code: "x + 1" });
  assert.deepEqual(woken.lostVariables, ["numbers"]);
  assert.equal(woken.output, `[${woken.notices[0]}]\n42`);
  assert.deepEqual(Object.keys(woken), ["output", "executionTime", "memoryUsed"]);
  assert.equal((await run("'x' in dir()", { session: "notes", user: "bob" })).output, "False");
  assert.match((await run("1", { session: "notes", user: "ada", memoryLimit: 256 })).error, /another value/);
  assert.match((await run("1", { session: "other", policy: "compute" })).error, /storage\.keep/);

  await api("DELETE", `sessions/${id}`);
  const afresh = await later.execute({ code: "'x' in dir()" });
  assert.deepEqual([afresh.variables, afresh.notices.length], ["lost", 1]);
  assert.match(afresh.output, /are gone.*\nFalse$/);
  for (const user of ["ada", "bob"]) await api("DELETE", `sessions/${(await named(user))[0].id}`);
});

test("cancelling a call in a named session stops that cell and no other", async () => {
  const [first, second] = [1, 2].map(() => codeExecution({ session: "shared" }));
  for (const tool of [first, second]) await tool.execute({ code: "1" });
  const [{ id }] = (await (await api("GET", "sessions?name=shared")).json()).sessions;
  const has = async (name) => (await api("GET", `sessions/${id}/files/${name}`)).ok;
  const stopFirst = new AbortController();
  const running = first.execute({ code: "open('begun', 'w').close()\nwhile True: pass" }, stopFirst);
  while (!(await has("begun"))) await new Promise((resume) => setTimeout(resume, 50));

  for (const afterMs of [300, 1]) {
    const waiting = await second.execute({ code: "ran = True" }, { signal: AbortSignal.timeout(afterMs) });
    assert.match(waiting.error, /cancelled/);
  }
  assert.equal(await Promise.race([running, "still running"]), "still running");
  stopFirst.abort();
  assert.match((await running).error, /cancelled/);
  assert.equal((await second.execute({ code: "'ran' in dir()" })).output, "False");
  await api("DELETE", `sessions/${id}`);
});

for (const [policy, variables, after] of [["analysis", "rolled_back", "True"], ["compute", "lost", "False"]]) {
  test(`after a crash, the model is told that the variables are ${variables}`, async () => {
    const tool = codeExecution({ session: true, policy });
    await tool.execute({ code: "x = 41" });
    const sent = JSON.parse(JSON.stringify(await tool.execute({ code: "import os; os._exit(3)" })));
    assert.equal(sent.variables, variables);
    assert.equal(/lost|gone/.test(sent.error), variables === "lost");
    assert.equal((await tool.execute({ code: "'x' in dir()" })).output, after);
    await tool.close();
  });
}

test("a session's name and user are checked at once", () => {
  assert.throws(() => codeExecution({ session: "" }), /true, false or a name/);
  assert.throws(() => codeExecution({ session: "notes", user: "" }), /not empty/);
  assert.throws(() => codeExecution({ user: "ada" }), /give session too/);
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

test("JavaScript has results and errors, and in a session state", async () => {
  const language = "javascript";
  assert.equal((await run("console.log(1); await Promise.resolve(6 * 7)", { language })).output, "1\n42");
  const tool = codeExecution({ language, session: true });
  assert.doesNotMatch(JSON.stringify(tool), /Python/);
  await tool.execute({ code: "const x = 41" });
  assert.match((await tool.execute({ code: "x.y.z" })).error, /^TypeError: .*'z'/);
  assert.equal((await tool.execute({ code: "x + 1" })).output, "42");
  await tool.close();
});
