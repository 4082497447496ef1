"""What model servers do wrong, and how a model and its endpoint are chosen."""

import json

import pytest
from model_dialects import DIALECTS, KEY
from model_server import Events, Refusal, Reply, call, cell
from user import MODEL_URLS, NOWHERE

SEARCH = ("glob_search", {"pattern": "*"})
NOW = {"retry-after-ms": "1"}


def chunk(delta, end=None):
    return {"choices": [{"delta": delta, "finish_reason": end}]}


@pytest.mark.parametrize("provider", DIALECTS)
def test_every_bad_call_and_bad_reply_is_survived(user, provider):
    user.use_model(provider)
    bad = [("teleport", {}), ("glob_search", {}), ("glob_search", {"pattern": 7}), SEARCH]
    if provider != "gemini":  # whose arguments are never text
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
    assert ["not a valid JSON object" in m for m in malformed] == [True] * (provider != "gemini")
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
