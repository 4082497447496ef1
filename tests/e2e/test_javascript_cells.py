"""JavaScript cells: the kernel through the native API, and then each other door."""

import pytest
from harness import eventually

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class Cells:
    def __init__(self, session):
        self.session = session

    def run(self, code, **fields):
        return self.session.run(code, language="javascript", **fields)

    def shown(self, code):
        """What a cell that must succeed prints, and then its results."""
        reply = self.run(code)
        assert (reply["status"], reply["stderr"]) == ("ok", ""), reply
        return reply["stdout"] + "".join(result["text/plain"] for result in reply["results"])

    def error(self, code):
        reply = self.run(code)
        assert (reply["status"], reply["variables"]) == ("error", "kept"), reply
        return reply["error"]


@pytest.fixture(scope="module")
def js(daemon):
    with daemon.open(policy="small") as session:
        yield Cells(session)


def test_a_python_session_starts_no_node(small):
    assert small.describe()["languages"] == ["python", "bash", "javascript"]
    small.run("1")
    processes = "!cat /proc/[0-9]*/cmdline"
    assert "node" not in small.printed(processes) and "java" not in small.printed(processes)
    Cells(small).run("1")
    assert "node" in small.printed(processes)


def test_any_declaration_replaces_any_other(js):
    forms = ["let d = () => N", "const d = () => N", "var d = () => N", "function d() { return N }"]
    forms += ["class d { static call() { return N } }", "const {d} = {d: () => N}"]
    js.shown("function caller() { return d.call() }")
    for number, (first, second) in enumerate((a, b) for a in forms for b in forms):
        js.shown(first.replace("N", "-1"))
        js.shown(second.replace("N", str(number)))
        assert js.shown("caller()") == str(number)


def test_constants_and_declarations_that_were_not_reached(js):
    js.shown("const rows = [1, 2, 3]")
    assert js.error("rows = []")["value"] == "Assignment to constant variable."
    assert js.shown("const rows = rows.slice(1); rows") == "[ 2, 3 ]"
    js.error("let reached = 1; null.x; let rows = 0, never = 2")
    assert js.shown("[reached, rows, typeof never]") == "[ 1, [ 2, 3 ], 'undefined' ]"
    assert js.error("never")["value"] == "never is not defined"
    assert "already been declared" in js.error("let twice; let twice")["value"]


def test_a_cell_may_replace_json_stringify(js):
    assert js.shown("const plain = JSON.stringify; JSON.stringify = () => 'mine'; 1") == "1"
    assert js.shown("JSON.stringify = plain; 2") == "2"


SCRIPTS = [
    "console.log(hoisted(), typeof later); function hoisted() { return 1 } var later = 2",
    "for (var i = 0, n = 3; i < n; i++); for (var k in {a: 1}); for (var [v] of [[7]]) var w = v\n"
    "console.log(i, k, v, w)",
    "let a = 1, b\nconst [c, {e = 5, ...f}, ...g] = [2, {z: 1}, 3, 4]\n;[a] = [9]\n"
    "console.log(a, b, c, e, f, g)",
    "if (false) var p = 1; else var q = (2, 3)\nconsole.log(p, q)",
    "class A { static #n = 1; static { var inner = A.#n++ } get n() { return A.#n } }\n"
    "[new A()].forEach(x => console.log(x, x.n, typeof inner))",
    "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }\nlet calls = 0, plain = fib\n"
    "fib = n => (calls++, plain(n)); console.log(fib(10), calls, plain.name)",
    "async function* count() { yield 1; yield 2 }\nfor await (const x of count()) console.log(x)",
    "const s = await Promise.resolve(1) + await 2, {t = await 3} = {}; "
    "console.log(s, t, `${await s}`)",
    "'use strict'\nfunction who() { return this }\nconsole.log(who())",
    "#!/usr/bin/env node\nimport fs, {sep as slash} from 'node:path'\nimport * as os from 'os'\n"
    "export const eol = os.EOL; console.log(fs.join('a', 'b'), slash, [eol])",
    "setTimeout(() => console.log(4), 30); Promise.resolve().then(() => console.log(2))\n"
    "setImmediate(() => console.log(3)); console.log(1)",
    "import fs from 'fs'\n"
    "fs.writeFile('/tmp/n', 'x', () => fs.readFile('/tmp/n', 'utf8', console.log))",
    "import {exec} from 'child_process'\n"
    "exec('sleep .1; echo child', (_, out) => console.log(out))",
    "import {Worker} from 'worker_threads'\nnew Worker('require(`worker_threads`).parentPort"
    ".postMessage(1)', {eval: true, execArgv: []}).on('message', console.log)",
    "console.table([{a: 1}]); console.log('%s é😀', 'x', new Map([[1, {b: 2n}]]), [,1])",
    "try { console.log('a'); process.exit() } catch { console.log('b') } "
    "finally { console.log('c') }",
]


@pytest.mark.parametrize("script", SCRIPTS, ids=range(len(SCRIPTS)))
def test_a_cell_prints_what_node_does(js, script):
    js.session.put("script.mjs", script)
    command = {"command": "node script.mjs"}
    plain = js.session.http.post(f"{js.session.url}/commands", json=command).json()
    reply = js.run(script)
    assert plain["stdout"] and plain["exit_code"] == 0, plain
    assert (reply["status"], reply["stdout"], reply["stderr"]) == ("ok", plain["stdout"], ""), reply


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("6 * 7; // a comment", "42"),
        ("'text'", "'text'"),
        ("{a: 1, b: [2]}", "{ a: 1, b: [ 2 ] }"),
        ("new Promise(resolve => setTimeout(resolve, 5, null))", "null"),
        ("let quiet = 1", ""),
        ("setTimeout(() => {}, 1)", ""),
        ("[require.main === module, __dirname]", "[ true, '/home/user' ]"),
        ("class Promise {}; class Map {}; const JSON = 1, process = 2, Object = 3; Object", "3"),
    ],
)
def test_the_last_value_is_the_result(js, code, shown):
    context = js.session.http.post(f"{js.session.url}/contexts", json={"language": "javascript"})
    own = context.json()["id"]
    results = js.session.run(code, context=own)["results"]
    assert "".join(result["text/plain"] for result in results) == shown
    assert js.session.run("1", context=own)["results"] == [{"text/plain": "1"}]
    js.session.http.delete(f"{js.session.url}/contexts/{own}").raise_for_status()


def test_display_and_the_limit_on_results(js):
    code = (
        f"display([1]); display({{'image/png': Buffer.from('{PIXEL}', 'base64')}}, {{raw: true}})"
    )
    listed, picture = js.run(code)["results"]
    assert (listed, picture["image/png"]) == ({"text/plain": "[ 1 ]"}, PIXEL)
    assert "MIME bundle" in js.error("display('<b>', {raw: true})")["value"]
    (large,) = js.run("display({'text/html': 'x'.repeat(17e6)}, {raw: true})")["results"]
    assert "Its text/html is in /home/user/results/" in large["text/plain"]
    js.shown("require('fs').rmSync('results', {recursive: true})")


def test_the_user_s_modules(js):
    js.session.put("node_modules/twice/index.js", "module.exports = n => 2 * n")
    js.session.put("half.mjs", "export default n => n / 2")
    js.session.put("broken.js", "\nlet = = 1")
    code = (
        "import half from './half.mjs'; half(require('twice')((await import('twice')).default(3)))"
    )
    assert js.shown(code) == "6"
    assert "/home/user/broken.js:2" in js.error("require('./broken.js')")["traceback"]
    assert "export named 'third'" in js.error("import {third} from './half.mjs'")["value"]


def test_a_traceback_has_only_the_user_s_lines(js):
    first = js.run(
        "class Refused extends Error {}\nfunction check() {\n"
        "  throw new Refused('no', {cause: 7})\n}"
    )
    number = first["execution_count"]
    assert js.error("await 1\ncheck()") == {
        "name": "Refused",
        "value": "no",
        "traceback": f"Refused: no\n    at check (<cell {number}>:3)\n"
        f"      throw new Refused('no', {{cause: 7}})\n    at <cell {number + 1}>:2\n"
        "      check()\nCaused by 7",
    }


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        ("1 +\n* 2", "SyntaxError", "line 2, column 1"),
        ("throw 'text'", "Uncaught", "'text'"),
        ("throw new Error('é'.repeat(1e6))", "Error", "characters left out"),
        ("setTimeout(() => { throw new RangeError('late') }, 5)", "RangeError", "late"),
        ("Promise.reject(new Error('unheard')); 1", "Error", "unheard"),
        ("(function deep() { deep() })()", "RangeError", "call stack"),
        ("await 1; process.exit(3)", "ExitError", "exit status 3"),
        ("process.exitCode = 4", "ExitError", "exit status 4"),
        ("require('lodash')", "Error", "no npm"),
        ("import 'lodash'", "Error", "no npm"),
        ("require('fs').writeFileSync('/report.md', '')", "Error", "/home/user"),
        ("require('fs').writeFileSync('big', Buffer.alloc(4e7))", "Error", "limits.workspace"),
        ("await fetch('http://127.0.0.1:8123')", "TypeError", "the sandbox's own"),
    ],
)
def test_errors_keep_the_variables(js, code, name, words):
    js.shown("let kept = 7")
    error = js.error(code)
    assert error["name"] == name and words in error["value"], error
    assert js.shown("require('fs').rmSync('big', {force: true}); kept") == "7"


@pytest.mark.parametrize(
    "code",
    [
        "while (true) turns++",
        "await 1; while (true) console.log(turns++)",
        "while (true) { turns++; await null }",
        "setTimeout(() => { while (true) turns++ })",
        "while (true) display(turns++)",
        "await (async () => { while (++turns) await new Promise(go => setTimeout(go, 1)) })()",
        "while (++turns) await require('fs/promises').stat('.')",
        "await new Promise(() => {})",
        "require('child_process').execSync('sleep 600')",
        "/(a+)+$/.test('a'.repeat(60) + 'b')",
    ],
)
def test_an_interrupt_stops_the_code_and_keeps_the_variables(js, code):
    js.shown("let turns = 0, kept = 7")
    reply = js.run(code, timeout_ms=200)
    assert (reply["status"], reply["variables"]) == ("timeout", "kept"), reply["error"]
    probe = "const at = turns; await new Promise(go => setTimeout(go, 30))"
    assert js.shown(f"{probe}; console.log(turns - at, kept)") == "0 7\n"


def test_servers_and_intervals_run_on(js):
    js.shown(
        "const server = require('http').createServer((_, reply) => reply.end('hi')).listen(8124)\n"
        "const ticker = setInterval(() => { if (require('fs').existsSync('/tmp/go')) {\n"
        "  clearInterval(ticker); console.log('tick'); "
        "require('fs').writeFileSync('ticked', '') } }, 5)\n"
        "void setTimeout(() => {}, 1e7).unref()"
    )
    js.session.run("curl -s localhost:8124 >/tmp/go", language="bash")
    eventually(lambda: js.session.http.get(js.session.file_url("ticked")).is_success)
    reply = js.run("await (await fetch('http://localhost:8124')).text()")
    assert reply["results"] == [{"text/plain": "'hi'"}] and "\ntick\n" in reply["stderr"]


def test_memory_and_crashes(small):
    js = Cells(small)
    assert js.run("let held = Buffer.alloc(1e8, 1)")["peak_memory_mb"] > 100
    starved = js.run(
        "const all = []; while (true) all.push({n: all.length, pad: new Array(99).fill(1)})"
    )
    assert (starved["status"], starved["variables"]) == ("out_of_memory", "lost")
    crashed = js.run("process.kill(process.pid, 'SIGSEGV')")
    assert crashed["error"]["value"].startswith("JavaScript was killed by signal 11")
    assert js.shown("typeof held") == "'undefined'"


def test_a_wake_says_that_the_variables_are_gone(small):
    js = Cells(small)
    js.shown("let x = 1; require('fs').writeFileSync('note', 'kept')")
    small.http.post(f"{small.url}/sleep").raise_for_status()
    woken = js.run("typeof x + require('fs').readFileSync('note')")
    assert woken["results"] == [{"text/plain": "'undefinedkept'"}]
    assert woken["notices"] == ["The JavaScript context's variables were not carried."]


@pytest.mark.parametrize("language", ["javascript", "js"])
def test_the_e2b_sdk(sandbox, language):
    sandbox.run_code("const team = await Promise.resolve(process.env.TEAM)", language=language)
    done = sandbox.run_code("console.log(team); ({team})", language=language)
    assert (done.logs.stdout, done.text) == (["finance\n"], "{ team: 'finance' }")
    assert done.results[0].json == {"team": "finance"}
    context = sandbox.create_code_context(language=language, cwd="/tmp")
    assert sandbox.run_code("process.cwd()", context=context).text == "/tmp"
    assert sandbox.run_code("team", context=context).error.name == "ReferenceError"


@pytest.mark.parametrize(
    "code",
    [
        "console.log(require('fs').readFileSync(0, 'utf8').trim().split('\\n').length)",
        "let n = 0\nrequire('readline').createInterface({input: process.stdin})"
        ".on('line', () => n++).on('close', () => console.log(n)); undefined",
    ],
)
def test_agentctl_run_with_piped_input(agentctl, code):
    done = agentctl("run", "-p", "small", "-l", "javascript", "-c", code, input="a\nb\nc\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "3\n", "")
