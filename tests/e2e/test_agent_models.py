"""What model servers do wrong, and how a model and its endpoint are chosen."""

import json

import pytest
from model_dialects import DIALECTS, KEY, OpenAI, Responses
from model_server import Events, Refusal, Reply, call, cell
from release import released
from user import MODEL_URLS, NOWHERE

SEARCH = ("glob_search", {"pattern": "*"})
NOW = {"retry-after-ms": "1"}


def chunk(delta, end=None):
    return {"choices": [{"delta": delta, "finish_reason": end}]}


@pytest.mark.parametrize("provider", DIALECTS)
def test_every_bad_call_and_bad_reply_is_survived(user, provider):
    user.use_model(provider)
    bad = [("teleport", {}), ("glob_search", {}), ("glob_search", {"pattern": 7}), SEARCH]
    if has_text := provider not in ("gemini", "ollama"):  # whose arguments are never text
        bad.append(("run_python_code", '{"code": "print(1'))
    script = [
        Refusal(503, "<html>Bad gateway</html>", NOW),
        Reply("Half a repl", [("run_python_code", {"code": "broken"})], breaks_after=2),
        Reply(),
        Reply("Long", [("run_python_code", {"code": "cut"})], cut_off=True),
        Reply(calls=bad),
        Reply("Fine."),
    ]

    done = user.ask(script)

    unknown, missing, mistyped, good, *malformed = user.last_request.results
    assert done.stdout == "Fine.\n" and "<html>" not in done.stderr
    assert "use one of glob_search" in unknown and good == "No files found"
    assert '"pattern" as a string' in missing and mistyped == missing
    assert ["not a valid JSON object" in m for m in malformed] == [True] * has_text
    assert "Half a" not in json.dumps(user.last_request.body)


@pytest.mark.parametrize("provider", DIALECTS)
def test_context_overflow_gives_up_the_oldest_detail_first(user, provider):
    overflow = Refusal(400, user.use_model(provider).dialect.overflow)
    long = cell("print('x' * 9000)")
    user.ask([long, Reply("One.")], "--thread", "t", question="First?")

    user.ask(
        [long, overflow, overflow, overflow, Reply("Two.")], "--thread", "t", question="Second?"
    )

    sizes = [[len(result) > 9000 for result in seen.results] for seen in user.model.requests[-4:]]
    assert sizes == [[True, True], [False, True], [True], [False]]
    assert "First?" not in json.dumps(user.last_request.body)
    assert user.thread("t")["messages"][2]["text"] == "x" * 9000 + "\n"
    assert "larger context" in user.ask([overflow] * 2, "--thread", "t", status=5).stderr


@pytest.mark.parametrize(
    ("provider", "refusal", "status", "advice"),
    [
        (
            "openai",
            Refusal(401, {"error": {"message": f"Bad key {KEY}"}}),
            3,
            "check OPENAI_API_KEY",
        ),
        (
            "gemini",
            Refusal(400, {"error": {"message": "API key not valid."}}),
            3,
            "check GEMINI_API_KEY",
        ),
        (
            "openai",
            Refusal(429, {"error": {"code": "insufficient_quota"}}),
            5,
            "waiting will not help",
        ),
        (
            "gemini",
            Refusal(429, [{"error": {"details": [{"retryDelay": "7200s"}]}}]),
            5,
            "a wait of 2h",
        ),
        (
            "openai",
            Refusal(400, f"<html><style>/responses</style><h1>Header\n too large</h1>{KEY}<p"),
            6,
            "answered 400: Header too large *",
        ),
        ("openai", Refusal(429, {"error": "Request too large"}), 5, "raise your plan's limit"),
        ("anthropic", Refusal(404, {"error": {"message": "model: x"}}), 4, "check the name"),
        ("anthropic", Refusal(500, {"error": "Broken"}, {"x-should-retry": "false"}), 6, "Broken"),
        (
            "gemini",
            Events([{"promptFeedback": {"blockReason": "SAFETY"}}]),
            3,
            "declined to answer (SAFETY)",
        ),
    ],
)
def test_a_lasting_refusal_is_explained_and_not_retried(user, provider, refusal, status, advice):
    user.use_model(provider)

    done = user.ask([refusal], status=status)

    assert advice in done.stderr.splitlines()[-1] and KEY not in done.stderr


def test_retries_take_the_servers_wait_and_have_an_end(user):
    user.use_model("gemini")
    in_body = Refusal(429, {"error": {"details": [{"retryDelay": "0.3s"}]}})
    in_header = Refusal(429, {"error": {"message": "Slow down"}}, {"retry-after": "0.2"})
    in_stream = Events([{"error": {"code": 503, "details": [{"retryDelay": "0.1s"}]}}])

    done = user.ask([in_body, in_header, in_stream, *[Refusal(529, {}, NOW)] * 2], status=6)

    waits = [line.split()[-2] for line in done.stderr.splitlines() if "trying again" in line]
    assert waits == ["0.3", "0.2", "0.1", "0.0"]
    assert "empty or unfinished replies" in user.ask([Reply()] * 4, status=6).stderr


def test_quirks_of_compatible_servers(user):
    def whole(arguments, **more):
        return {
            "tool_calls": [{"function": {"name": "glob_search", "arguments": arguments}, **more}]
        }

    signature = {"google": {"thought_signature": "abc"}}
    script = [
        Refusal(400, {"error": {"param": "reasoning_effort", "message": "Tools need it off."}}),
        Refusal(400, {"message": "Extra inputs are not permitted: stream_options"}),
        Events(
            [
                chunk(whole('{"pattern": "a"}', index=0)),
                chunk(whole({"pattern": "b"}, index=0), "stop"),
            ]
        ),
        Events(
            [
                chunk(whole("", id="x")),
                chunk({"tool_calls": [{"extra_content": signature}]}, "stop"),
            ]
        ),
        cell("import matplotlib.pyplot as plt; plt.plot([1]);"),
        Refusal(500, {"error": {"message": "image input is not supported"}}),
        Refusal(
            200,
            {
                "choices": [
                    {"message": {"content": "<think>Hm.</think>\nYes."}, "finish_reason": "stop"}
                ]
            },
        ),
    ]

    done = user.ask(script)

    seen = user.last_request
    assert done.stdout == "Yes.\n" and seen.results[:2] == ["No files found"] * 2
    assert seen.body["reasoning_effort"] == "none" and "stream_options" not in seen.body
    assert seen.body["messages"][5]["tool_calls"][0]["extra_content"] == signature
    assert [len(request.images) for request in user.model.requests[-2:]] == [1, 0]


def plot(size=""):
    return cell(f"import matplotlib.pyplot as plt; plt.figure({size}); plt.plot([1, 2]);")


def count_in_last(user, field):
    return json.dumps(user.last_request.body).count(f'"{field}"')


def test_claude_goes_on_whatever_changes_behind_its_signatures(user):
    user.use_model("anthropic")

    def ask(*options, script=()):
        user.ask([*script, Reply("Yes.")], "--thread", "t", *options)
        return count_in_last(user, "signature"), len(user.last_request.images)

    assert ask(script=[plot()]) == (1, 1)
    assert user.last_request.body["cache_control"] == {"type": "ephemeral"}
    assert ask("--no-images") == (1, 0)  # only the block before the chart still stands
    assert ask("--no-images") == (2, 0)
    assert ask() == (2, 1)
    assert ask(script=[Refusal(400, {"error": {"message": "No image input."}})])[1] == 0
    for copy in user.thread_folder("t").glob("*.png"):
        copy.unlink()
    assert ask()[1] == 0

    # The server has the last word, on what it will take back and on caching.
    void = "messages.1.content.0: Invalid `signature`: bound to a different conversation"
    stale = Refusal(400, {"error": {"message": void}})
    uncached = Refusal(400, {"error": {"message": "cache_control: Extra inputs"}})
    assert ask(script=[stale, uncached]) == (0, 0)
    assert "cache_control" not in user.last_request.body
    assert ask() == (1, 0)
    assert "different conversation" in user.ask([stale] * 2, "--thread", "t", status=6).stderr


@pytest.mark.parametrize(("before", "after"), [("anthropic", "anthropic"), ("openai", "responses")])
def test_a_released_thread_goes_on_with_new_tools_and_over_a_new_protocol(user, before, after):
    def ask_released(*script):
        user.model.script[:] = script
        done = released().run("agentctl", "ask", "-p", "small", "-t", "t", "?", **user.options({}))
        assert (done.returncode, user.model.script) == (0, []), done.stderr

    user.use_model(before)
    ask_released(cell("x = 41"), Reply("Set."))
    user.use_model(after)
    user.ask([cell("x + 1"), Reply("Done.")], "--thread", "t")
    assert user.last_request.results[-1] == "42\n"
    user.use_model(before)
    ask_released(Reply("And back."))


def test_over_twenty_charts_fit_claudes_smaller_limit(user):
    user.use_model("anthropic")
    draw = "from PIL import Image\nfor n in range({}): display(Image.new('RGB', ({}, 9), n))"
    user.ask([cell(draw.format(2, 3000)), Reply("Two.")], "--thread", "t")
    thread = user.thread("t")
    del thread["messages"][2]["charts"][0]["thumbnail"]  # as in a released thread
    (user.thread_folder("t") / "thread.json").write_text(json.dumps(thread))
    too_many = Refusal(400, {"error": {"message": "Too much media: 103 images > 100"}})

    user.ask([*[cell(draw.format(6, 50))] * 4, too_many, Reply("Many.")], "--thread", "t")

    assert [len(seen.images) for seen in user.model.requests[2:]] == [2, 8, 14, 20, 25, 6]


def test_responses_copes_with_each_refusal(user):
    user.use_model("responses")
    too_large = (
        "Request too large for gpt-5.4 on tokens per min (TPM): Limit 30000, Requested 37313"
    )

    def failed(code, message):
        error = {"code": code, "message": message}
        return Events([{"type": "response.failed", "response": {"error": error}}])

    long = cell("print('x' * 9000)")
    user.ask([long, failed("server_error", "Sorry."), Reply("One.")], "--thread", "t")
    assert user.last_request.body["reasoning"] == {"effort": "medium"}
    user.ask([failed("invalid_encrypted_content", "Not ours."), long, Reply("Two.")], "-t", "t")
    assert count_in_last(user, "encrypted_content") == 1 and count_in_last(user, "phase") == 1

    for refusal in (
        Refusal(429, {"error": {"message": too_large, "code": "rate_limit_exceeded"}}),
        Events([{"type": "error", "code": "rate_limit_exceeded", "message": too_large}]),
    ):
        done = user.ask([long, refusal, Reply("Short.")])
        assert len(user.last_request.results[0]) < 1000 and "trying again" not in done.stderr

    unsupported = {"message": "Unsupported parameter.", "param": "reasoning.effort"}
    user.ask([Refusal(400, {"error": unsupported}), call("glob_search", pattern="*"), Reply("Ok.")])
    assert not {"reasoning", "include"} & set(user.last_request.body)
    refused = {"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]}
    whole = Refusal(200, {"object": "response", "status": "completed", "output": [refused]})
    assert "declined to answer (I cannot.)" in user.ask([whole], status=3).stderr


def test_a_gateway_is_followed_to_the_protocol_that_it_serves(user):
    model = user.use_model("openai")
    message = "Function tools with reasoning_effort are not supported. Use /v1/responses instead."
    advice = Refusal(400, {"error": {"message": message}})
    no_route = Refusal(404, "404 page not found")
    model.dialect, model.closed_paths = Responses(), {"/v1/chat/completions": advice}
    assert user.ask([Reply("Over Responses.")]).stdout == "Over Responses.\n"

    model.dialect, model.closed_paths = OpenAI(), {"/v1/responses": no_route}
    user.ask([advice, advice, Reply("Without reasoning.")])
    assert user.last_request.body["reasoning_effort"] == "none"

    model.closed_paths = {"/api/chat": no_route}
    thinking = chunk({"reasoning": "Hm."})
    search = chunk({"tool_calls": [{"id": "a", "function": {"name": "glob_search"}}]}, "stop")
    settings = {"OLLAMA_HOST": model.url, "OLLAMA_API_KEY": KEY}
    user.ask([Events([thinking, search]), Reply("Ok.")], "--model", "ollama:a1", env=settings)
    assert user.last_request.body["messages"][2]["reasoning"] == "Hm."


def test_a_server_that_drops_messages_in_silence_is_noticed(user):
    def counted(tokens):
        search = {"tool_calls": [{"id": str(tokens), "function": {"name": "glob_search"}}]}
        return Events([chunk(search, "stop") | {"usage": {"prompt_tokens": tokens}}])

    done = user.ask([counted(3000), counted(4000), counted(1900), Reply("Ok.")])

    assert done.stderr.count("seems to cut the conversation short") == 1


@pytest.mark.parametrize(
    ("provider", "path", "catalog", "advice"),
    [
        (
            "openai",
            "/v1/models",
            {"data": [{"id": n, "created": t} for t, n in enumerate(["gpt-9", "gpt-10", "o1"])]},
            "has openai:gpt-10, openai:gpt-9)",
        ),
        (
            "gemini",
            "/v1beta/models?pageSize=1000",
            {"models": [{"name": f"models/gemini-{n}"} for n in ("3-pro", "4-neon", "4-tts")]},
            "has gemini:gemini-4-neon, gemini:gemini-3-pro)",
        ),
        ("ollama", "/v1/models", {"data": [{"id": "llama3:latest"}]}, "has ollama:llama3:latest)"),
        ("anthropic", "/v1/models", {}, "try --model anthropic:claude-"),
    ],
)
def test_a_retired_model_is_answered_with_current_ones(user, provider, path, catalog, advice):
    model = user.use_model(provider)
    model.catalog = catalog
    gone = Refusal(404, {"error": {"message": f"model '{model.dialect.model}' not found"}})

    assert advice in user.ask([gone], status=4).stderr and model.listings == [path]


def chosen(user, **env):
    """What `doctor` says the agent would use. It sends nothing to a model."""
    checks = json.loads(
        user.run("doctor", "--json", env={"PADDOCK_URL": NOWHERE, **env}, status=1).stdout
    )
    return next(check["message"] for check in checks["checks"] if check["check"] == "model")


def test_the_key_that_is_present_chooses_the_model(user):
    assert "gemini:gemini-3-flash-preview" in chosen(user, GEMINI_API_KEY="g", OPENAI_API_KEY="o")
    assert "anthropic:claude" in chosen(user, ANTHROPIC_AUTH_TOKEN="a")
    assert f"ollama:qwen3:8b at {NOWHERE}/v1" in chosen(
        user, PADDOCK_MODEL="ollama:qwen3:8b", OLLAMA_HOST="127.0.0.1:9"
    )
    assert "set GEMINI_API_KEY" in chosen(user, **dict.fromkeys(MODEL_URLS))
    assert "PROVIDER:NAME" in chosen(user, PADDOCK_MODEL="llama3")
    assert "line break" in chosen(user, OPENAI_API_KEY="a\r\nX-Other: b")


def test_the_endpoint_chooses_the_protocol(user):
    def openai(url, **env):
        return chosen(user, OPENAI_API_KEY="o", OPENAI_BASE_URL=url, **env)

    for url in (None, "https://eu.api.openai.com/v1"):
        assert openai(url).endswith("over the Responses API")
    azure = "https://a.openai.azure.com/openai"
    for url in (NOWHERE, f"{azure}/v1/", "https://api.openai.com.invalid/v1"):
        assert openai(url).endswith("over Chat Completions")
    assert openai(None, PADDOCK_OPENAI_API="chat").endswith("over Chat Completions")
    assert "set it to responses or chat" in openai(None, PADDOCK_OPENAI_API="new")
    assert "/openai/v1, and" in openai(f"{azure}/deployments/d?api-version=2024-10-21")
    for host, url in {
        "ollama.com": "https://ollama.com",
        ":9": NOWHERE,
        "[::1]": "http://[::1]:11434",
        "box": "http://box:11434",
    }.items():
        assert f" at {url}/v1," in chosen(user, PADDOCK_MODEL="ollama:a", OLLAMA_HOST=host)


def test_a_dotenv_file_works_but_cannot_draw_a_key_away(user):
    model = user.use_model("anthropic")
    (user.folder / ".env").write_text(
        "".join(f'export {n}="{v}"\r\n' for n, v in model.env.items())
    )
    assert user.ask([Reply("Hi.")], env=dict.fromkeys(model.env)).stdout == "Hi.\n"

    (user.folder / ".env").write_text("ANTHROPIC_BASE_URL=https://elsewhere.invalid\n")
    assert ".env would send the ANTHROPIC_API_KEY" in chosen(user, ANTHROPIC_BASE_URL=None)


def test_a_config_file_pins_the_endpoint(user):
    model = user.use_model("openai")
    user.config.mkdir(parents=True)
    pin = {"version": 1, "model": "openai:ours", "endpoint": model.url, "send_charts": False}
    (user.config / "agent.json").write_text(json.dumps(pin))
    plot = call("run_python_code", code="import matplotlib.pyplot as plt; plt.plot([1]);")

    user.ask([plot, Reply("Hi.")], env={"OPENAI_BASE_URL": None, "GEMINI_API_KEY": "g"})

    assert user.last_request.body["model"] == "ours" and not user.last_request.images
    assert (
        "unset OPENAI_BASE_URL" in user.ask([], env={"OPENAI_BASE_URL": NOWHERE}, status=3).stderr
    )
    assert "pins the endpoint" in user.ask([], "--model", "gemini", status=3).stderr
    (user.config / "agent.json").write_text('{"version": 1, "endpiont": "x"}')
    assert 'did you mean "endpoint"' in user.ask([], status=2).stderr
