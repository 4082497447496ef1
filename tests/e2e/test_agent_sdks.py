"""Our requests beside those of each vendor's own Python SDK.

The SDK holds the same conversation with the same strict server: it parses the streamed reply,
replays the turn and adds a result with a chart. Its second request must equal ours. That also
shows that the server in these tests speaks what the vendors' clients expect.
"""

import base64

import pytest
from model_dialects import KEY
from model_server import Reply

QUESTION = "Draw a line."
CODE = "import matplotlib.pyplot as plt; plt.plot([1, 2]);"


def script():
    return [Reply("Drawing it.", [("run_python_code", {"code": CODE})]), Reply("Done.")]


def asked(ours):
    return ours.briefings[0] + QUESTION


def converse_openai(url, ours):
    from openai import OpenAI
    from openai.lib.streaming.chat import ChatCompletionStreamState

    messages = [
        {"role": "system", "content": ours.system},
        {"role": "user", "content": asked(ours)},
    ]
    client = OpenAI(base_url=url, api_key=KEY)

    def ask():
        state = ChatCompletionStreamState()
        options = {"tools": ours.body["tools"], "stream_options": {"include_usage": True}}
        for chunk in client.chat.completions.create(
            model="gpt-5.4", messages=messages, stream=True, **options
        ):
            state.handle_chunk(chunk)
        return state.get_final_completion().choices[0].message

    fields = {"id": True, "type": True, "function": {"name", "arguments"}}
    reply = ask().model_dump(include={"role": True, "content": True, "tool_calls": {0: fields}})
    image = {"url": f"data:image/png;base64,{base64.b64encode(ours.images[0]).decode()}"}
    caption = {"type": "text", "text": "The charts that your code drew:"}
    messages += [
        reply,
        {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": ours.results[0]},
        {"role": "user", "content": [caption, {"type": "image_url", "image_url": image}]},
    ]
    return ask().content


def converse_responses(url, ours):
    from openai import OpenAI

    items = [{"role": "user", "content": asked(ours)}]
    options = {name: value for name, value in ours.body.items() if name != "input"}

    def ask():
        stream = OpenAI(base_url=url, api_key=KEY).responses.create(input=items, **options)
        return next(event.response for event in stream if event.type == "response.completed")

    output = ask().output
    image = f"data:image/png;base64,{base64.b64encode(ours.images[0]).decode()}"
    parts = [
        {"type": "input_text", "text": ours.results[0]},
        {"type": "input_image", "image_url": image},
    ]
    items += [
        *output,
        {"type": "function_call_output", "call_id": output[-1].call_id, "output": parts},
    ]
    return ask().output_text


def converse_anthropic(url, ours):
    from anthropic import Anthropic

    messages = [{"role": "user", "content": [{"type": "text", "text": asked(ours)}]}]
    options = {
        name: ours.body[name]
        for name in ("model", "max_tokens", "system", "tools", "cache_control")
    }

    def ask():
        with Anthropic(base_url=url, api_key=KEY).messages.stream(
            messages=messages, **options
        ) as stream:
            return stream.get_final_message().content

    blocks = ask()
    image = {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(ours.images[0]).decode(),
    }
    content = [{"type": "text", "text": ours.results[0]}, {"type": "image", "source": image}]
    result = {
        "type": "tool_result",
        "tool_use_id": blocks[-1].id,
        "is_error": False,
        "content": content,
    }
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    return ask()[-1].text


def converse_gemini(url, ours):
    from google.genai import Client, types

    # The SDK's own default is v1; we use v1beta, where preview models are.
    client = Client(api_key=KEY, http_options={"base_url": url, "api_version": "v1beta"})
    contents = [types.UserContent(asked(ours))]
    config = types.GenerateContentConfig(system_instruction=ours.system, tools=ours.body["tools"])

    def ask():
        stream = client.models.generate_content_stream(
            model="gemini-3-flash-preview", contents=contents, config=config
        )
        return [part for chunk in stream for part in chunk.candidates[0].content.parts]

    parts = ask()
    chart = types.FunctionResponsePart.from_bytes(data=ours.images[0], mime_type="image/png")
    made = parts[-1].function_call
    response = types.FunctionResponse(
        id=made.id, name=made.name, response={"output": ours.results[0]}, parts=[chart]
    )
    contents += [
        types.ModelContent(parts),
        types.UserContent(types.Part(function_response=response)),
    ]
    return "".join(part.text for part in ask())


def without_gemini_spelling(body):
    """Google's SDK adds two empty settings, and writes base64 in its URL-safe alphabet."""
    assert body.pop("generationConfig", {}) == {}
    assert body["systemInstruction"].pop("role", "user") == "user"
    blob = body["contents"][-1]["parts"][0]["functionResponse"]["parts"][0]["inlineData"]
    blob["data"] = blob["data"].replace("-", "+").replace("_", "/")
    return body


@pytest.mark.parametrize(
    ("provider", "converse"),
    [
        ("openai", converse_openai),
        ("responses", converse_responses),
        ("anthropic", converse_anthropic),
        ("gemini", converse_gemini),
    ],
)
def test_the_vendors_sdk_sends_what_we_send(user, provider, converse):
    user.use_model(provider)
    user.ask(script(), question=QUESTION)
    ours = user.last_request
    server = user.use_model(provider)
    server.script[:] = script()

    assert converse(server.url, ours) == "Done."

    theirs = user.last_request
    assert theirs.path == ours.path
    assert (
        without_gemini_spelling(theirs.body) if provider == "gemini" else theirs.body
    ) == ours.body
