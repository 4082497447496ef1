"""The model APIs, as strictly as their servers read them.

A dialect's `read` asserts each rule of its API and returns the conversation in one common form.
Its `events` are a reply's stream, signed as the real one is, so that `read` can tell whether the
turn came back unchanged.
"""

import base64
import hashlib
import itertools
import json
import re
import struct
from dataclasses import dataclass, field

KEY = "test-key-0123456789"
REASONING = {"reasoning", "include"}
BRIEFING = re.compile(r"(\[Today is .*?\]\n\n)?(\[Files:\n.*?\]\n\n)?", re.S)
PLAIN_SCHEMA = {"type", "properties", "required", "description", "enum", "items"}


@dataclass
class Seen:
    """One request: what the user and the tools said, and the charts that came with it."""

    system: str = ""
    tools: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    briefings: list = field(default_factory=list)  # what stood before each question
    results: list = field(default_factory=list)
    images: list = field(default_factory=list)
    path: str = ""
    headers: dict = field(default_factory=dict)
    body: dict = field(default_factory=dict)

    def add_tool(self, name, description, schema):
        assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name) and description
        assert schema["type"] == "object" and set(schema["required"]) <= set(schema["properties"])
        for part in (schema, *schema["properties"].values()):
            only(part, PLAIN_SCHEMA)
        self.tools.append(name)

    def part_briefings(self):
        self.briefings = [BRIEFING.match(text)[0] for text in self.questions]
        self.questions = [BRIEFING.sub("", text, count=1) for text in self.questions]

    def add_image(self, mime, data):
        image = base64.b64decode(data, altchars="-_" if "_" in data else None, validate=True)
        assert mime == "image/png" and image.startswith(b"\x89PNG")
        self.images.append(image)


def only(mapping, allowed):
    assert set(mapping) <= set(allowed), f"unknown fields {set(mapping) - set(allowed)}"


def sign(*things):
    digest = hashlib.sha256(json.dumps(things, sort_keys=True).encode()).hexdigest()
    return digest[:32]  # also valid base64, which Google's SDK insists on


def pieces(text, size=7):
    return [text[at : at + size] for at in range(0, len(text), size)]


def spelled(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Dialect:
    settings = ()  # more variables, as pairs
    streams_lines = False

    def __init__(self):
        self.ids = (f"call_{n}" for n in itertools.count(1))


class OpenAI(Dialect):
    name, model, base = "openai", "gpt-5.4", "/v1"
    key_variable, base_variable = "OPENAI_API_KEY", "OPENAI_BASE_URL"
    overflow = {"error": {"message": "Too long.", "code": "context_length_exceeded"}}  # noqa: RUF012

    def read(self, path, headers, body):
        assert path == "/v1/chat/completions"
        assert headers["authorization"] == f"Bearer {KEY}"
        only(body, {"model", "messages", "tools", "stream", "stream_options", "reasoning_effort"})
        system, *messages = body["messages"]
        assert body["stream"] and system["role"] == "system"
        seen, unanswered = Seen(system["content"]), []
        for tool in body["tools"]:
            assert tool["type"] == "function"
            function = tool["function"]
            seen.add_tool(function["name"], function["description"], function["parameters"])
        for message in messages:
            if message["role"] == "tool":
                only(message, {"role", "tool_call_id", "content"})
                assert message["tool_call_id"] == unanswered.pop(0)
                assert isinstance(message["content"], str), "a tool message takes only text"
                seen.results.append(message["content"])
                continue
            assert not unanswered, f"no result for {unanswered}"
            if message["role"] == "assistant":
                unanswered = self.read_assistant(message)
            elif isinstance(message["content"], str):
                seen.questions.append(message["content"])
            else:
                for part in message["content"]:
                    if part["type"] != "text":
                        url = re.fullmatch(r"data:(.+);base64,(.+)", part["image_url"]["url"])
                        seen.add_image(*url.groups())
        assert not unanswered and messages[0]["role"] == "user"
        assert messages[-1]["role"] != "assistant"
        return seen

    def read_assistant(self, message):
        only(message, {"role", "content", "tool_calls", "reasoning_content", "reasoning"})
        assert message.get("content") or message.get("tool_calls"), "an empty assistant message"
        assert message.get("tool_calls") != []
        for call in message.get("tool_calls", []):
            only(call, {"id", "type", "function", "extra_content"})
            assert call["id"] and call["type"] == "function"
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
        return [call["id"] for call in message.get("tool_calls", [])]

    def events(self, reply, body):
        def chunk(delta, end=None):
            choice = {"index": 0, "delta": delta, "finish_reason": end}
            return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}

        yield chunk({"role": "assistant"})
        yield from (chunk({"content": piece}) for piece in pieces(reply.text))
        for index, (name, _) in enumerate(reply.calls):
            call = {"index": index, "id": next(self.ids), "type": "function"}
            yield chunk({"tool_calls": [{**call, "function": {"name": name, "arguments": ""}}]})
        for index, (_, arguments) in enumerate(reply.calls):
            for piece in pieces(spelled(arguments)):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield chunk({}, "length" if reply.cut_off else "tool_calls" if reply.calls else "stop")
        if body.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
            yield {**chunk({}), "choices": [], "usage": usage}
        yield "[DONE]"


class Responses(OpenAI):
    settings = (("PADDOCK_OPENAI_API", "responses"),)

    def read(self, path, headers, body):
        assert path == "/v1/responses"
        assert headers["authorization"] == f"Bearer {KEY}"
        only(body, {"model", "instructions", "input", "tools", "stream", "store", *REASONING})
        assert body["stream"] and body["store"] is False
        seen, unanswered, reasoning = Seen(body["instructions"]), [], None
        for tool in body["tools"]:
            only(tool, {"type", "name", "description", "parameters", "strict"})
            assert (tool["type"], tool["strict"]) == ("function", False)
            seen.add_tool(tool["name"], tool["description"], tool["parameters"])
        for item, following in zip(body["input"], [*body["input"][1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning":
                reasoning = item["id"].removeprefix("rs_")
                assert item["encrypted_content"] == sign(item["id"]) and item["summary"] == []
                assert reasoning in following["id"], "reasoning without the item that it led to"
            elif "id" in item:
                assert reasoning and reasoning in item["id"], "an item without its reasoning"
            if kind == "function_call":
                assert isinstance(json.loads(item["arguments"]), dict)
                unanswered.append(item["call_id"])
            elif kind == "function_call_output":
                assert item["call_id"] == unanswered.pop(0)
                self.read_output(seen, item["output"])
            elif item.get("role") == "user":
                assert not unanswered, f"no result for {unanswered}"
                seen.questions.append(item["content"])
        assert not unanswered and body["input"][0]["role"] == "user"
        return seen

    def read_output(self, seen, output):
        text, *images = [{"text": output}] if isinstance(output, str) else output
        seen.results.append(text["text"])
        for image in images:
            assert image["type"] == "input_image"
            seen.add_image(*re.fullmatch(r"data:(.+);base64,(.+)", image["image_url"]).groups())

    def items(self, reply, body):
        turn = f"{next(self.ids)}_"
        if "reasoning" in body:
            name = f"rs_{turn}"
            yield {"type": "reasoning", "id": name, "summary": [], "encrypted_content": sign(name)}
        named = (lambda name: {"id": name}) if "reasoning" in body else (lambda name: {})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            phase = "commentary" if reply.calls else "final_answer"
            message = {"type": "message", "role": "assistant", "phase": phase, "content": content}
            yield message | named(f"msg_{turn}")
        for index, (name, arguments) in enumerate(reply.calls):
            call = {"call_id": next(self.ids), "name": name, "arguments": spelled(arguments)}
            yield {"type": "function_call", **call} | named(f"fc_{turn}{index}")

    def events(self, reply, body):
        response = {"id": "r", "object": "response", "output": []}
        items = list(self.items(reply, body))
        yield {"type": "response.created", "response": response}
        for index, item in enumerate(items):
            place = {"output_index": index}
            unfinished = {k: "" for k in ("encrypted_content", "arguments") if k in item}
            yield {"type": "response.output_item.added", **place, "item": item | unfinished}
            for piece in pieces(reply.text if item["type"] == "message" else ""):
                yield {"type": "response.output_text.delta", **place, "delta": piece}
            yield {"type": "response.output_item.done", **place, "item": item}
        status = "incomplete" if reply.cut_off else "completed"
        response = response | {
            "status": status,
            "output": items,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
            "usage": {"input_tokens": 100, "output_tokens": 20},
        }
        yield {"type": f"response.{status}", "response": response}


class Ollama(Dialect):
    name, model, base = "ollama", "qwen3:8b", ""
    key_variable, base_variable = "OLLAMA_API_KEY", "OLLAMA_HOST"
    settings = (("PADDOCK_MODEL", "ollama:qwen3:8b"),)
    streams_lines = True
    overflow = {"error": "the input length exceeds the context length"}  # noqa: RUF012

    def read(self, path, headers, body):
        assert path == "/api/chat" and headers["authorization"] == f"Bearer {KEY}"
        only(body, {"model", "messages", "tools", "stream", "truncate", "shift"})
        assert body["truncate"] is body["shift"] is False, "the question would be dropped"
        system, *messages = body["messages"]
        seen, unanswered = Seen(system["content"]), []
        for function in (tool["function"] for tool in body["tools"]):
            seen.add_tool(function["name"], function["description"], function["parameters"])
        for message in messages:
            only(message, {"role", "content", "thinking", "images", "tool_calls", "tool_name"})
            if message["role"] == "tool":
                assert message["tool_name"] == unanswered.pop(0)
                seen.results.append(message["content"])
                continue
            assert not unanswered, f"no result for {unanswered}"
            calls = [call["function"] for call in message.get("tool_calls", [])]
            assert all(isinstance(call["arguments"], dict) for call in calls)
            unanswered = [call["name"] for call in calls]
            for image in message.get("images", []):
                seen.add_image("image/png", image)
            if message["role"] == "user" and "images" not in message:
                seen.questions.append(message["content"])
        assert not unanswered and messages[0]["role"] == "user"
        return seen

    def events(self, reply, body):
        def chunk(**fields):
            return {"message": {"role": "assistant", "content": "", **fields}, "done": False}

        yield from (chunk(thinking=piece) for piece in pieces("Let me think."))
        yield from (chunk(content=piece) for piece in pieces(reply.text))
        for name, arguments in reply.calls:
            yield chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}}])
        counts = {"prompt_eval_count": 100, "eval_count": 20}
        yield (
            chunk() | counts | {"done": True, "done_reason": "length" if reply.cut_off else "stop"}
        )


class Gemini(Dialect):
    name, model, base = "gemini", "gemini-3-flash-preview", ""
    key_variable, base_variable = "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"
    overflow = {"error": {"message": "The input token count (9) exceeds the maximum."}}  # noqa: RUF012

    def read(self, path, headers, body):
        assert path == f"/v1beta/models/{self.model}:streamGenerateContent?alt=sse", path
        assert headers["x-goog-api-key"] == KEY
        body.update(self.in_camel_case(body))
        only(body, {"systemInstruction", "contents", "tools", "generationConfig"})
        seen, unanswered, previous = Seen(body["systemInstruction"]["parts"][0]["text"]), [], None
        for tool in body["tools"][0]["functionDeclarations"]:
            only(tool, {"name", "description", "parametersJsonSchema"})
            seen.add_tool(tool["name"], tool["description"], tool["parametersJsonSchema"])
        for turn in body["contents"]:
            assert turn["role"] in ("user", "model") and turn["parts"]
            responses = [p["functionResponse"] for p in turn["parts"] if "functionResponse" in p]
            assert [(r.get("id"), r["name"]) for r in responses] == unanswered
            for response in responses:
                only(response["response"], {"output", "error"})
                seen.results.extend(response["response"].values())
                for part in response.get("parts", []):
                    seen.add_image(part["inlineData"]["mimeType"], part["inlineData"]["data"])
            calls = [part for part in turn["parts"] if "functionCall" in part]
            unanswered = [(c["functionCall"].get("id"), c["functionCall"]["name"]) for c in calls]
            if calls:
                assert previous == "user" and turn["role"] == "model"
                signature = sign(calls[0]["functionCall"])
                assert calls[0]["thoughtSignature"] in (
                    signature,
                    "skip_thought_signature_validator",
                )
            if turn["role"] == "user":
                seen.questions.extend(part["text"] for part in turn["parts"] if "text" in part)
            previous = turn["role"]
        assert not unanswered and previous == "user" == body["contents"][0]["role"]
        return seen

    def in_camel_case(self, body):
        """The API takes either spelling of a field, and Google's SDK mixes them."""
        text = json.dumps(body)
        for name in ("parameters_json_schema", "inline_data", "mime_type"):
            first, *rest = name.split("_")
            text = text.replace(f'"{name}":', f'"{first}{"".join(map(str.title, rest))}":')
        return json.loads(text)

    def events(self, reply, body):
        def chunk(parts, **more):
            return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}

        calls = [{"id": next(self.ids), "name": n, "args": a} for n, a in reply.calls]
        parts = [{"functionCall": call} for call in calls]
        if parts:
            parts[0]["thoughtSignature"] = sign(calls[0])
        yield from (chunk([{"text": piece}]) for piece in pieces(reply.text))
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 15, "thoughtsTokenCount": 5}
        end = "MAX_TOKENS" if reply.cut_off else "STOP"
        yield {**chunk(parts, finishReason=end), "usageMetadata": usage}


class Anthropic(Dialect):
    name, model, base = "anthropic", "claude-sonnet-5-6", ""
    key_variable, base_variable = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
    overflow = {"type": "error", "error": {"message": "prompt is too long: 9 tokens > 8"}}  # noqa: RUF012

    def read(self, path, headers, body):
        assert path == "/v1/messages"
        assert KEY in (headers.get("x-api-key"), headers.get("authorization", "")[7:])
        assert headers["anthropic-version"] in ("2023-06-01", "2026-10-21")
        only(
            body, {"model", "max_tokens", "system", "messages", "tools", "stream", "cache_control"}
        )
        assert body["stream"] and body["max_tokens"] > 0
        seen, unanswered, messages = Seen(body["system"]), [], body["messages"]
        for tool in body["tools"]:
            only(tool, {"name", "description", "input_schema"})
            seen.add_tool(tool["name"], tool["description"], tool["input_schema"])
        assert [m["role"] for m in messages] == (["user", "assistant"] * 99)[: len(messages)]
        for place, message in enumerate(messages):
            blocks = message["content"]
            assert (
                blocks and [b.get("tool_use_id") for b in blocks[: len(unanswered)]] == unanswered
            )
            assert sum(block["type"] == "tool_result" for block in blocks) == len(unanswered)
            unanswered = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for block in blocks:
                self.read_block(
                    seen, block, message["role"], {**body, "messages": messages[:place]}
                )
        assert messages[-1]["role"] == "user"
        sides = [side for image in seen.images for side in struct.unpack(">II", image[16:24])]
        assert max(sides, default=0) <= (2000 if len(seen.images) > 20 else 8000)
        return seen

    def read_block(self, seen, block, role, before):
        if block["type"] == "text":
            assert block["text"].strip(), "an empty text block"
            seen.questions.extend([block["text"]] * (role == "user"))
        elif block["type"] == "thinking":
            assert block["signature"] == self.binding(before), "bound to another conversation"
        elif block["type"] == "tool_use":
            only(block, {"type", "id", "name", "input"})
            assert isinstance(block["input"], dict)
        else:
            text, *images = block["content"]
            assert text["text"].strip() and not (images and block["is_error"])
            seen.results.append(text["text"])
            for image in images:
                seen.add_image(image["source"]["media_type"], image["source"]["data"])

    def binding(self, body):
        return sign(body["system"], body["tools"], body["messages"])

    def events(self, reply, body):
        signature = {"type": "signature_delta", "signature": self.binding(body)}
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, [signature])]
        if reply.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in pieces(reply.text)]
            blocks.append(({"type": "text", "text": ""}, deltas))
        for name, arguments in reply.calls:
            start = {"type": "tool_use", "id": next(self.ids), "name": name, "input": {}}
            text = pieces(spelled(arguments))
            blocks.append((start, [{"type": "input_json_delta", "partial_json": p} for p in text]))

        usage = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
        message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"]}
        yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
        yield {"type": "ping"}
        for index, (start, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": start}
            yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
            yield {"type": "content_block_stop", "index": index}
        end = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": end},
            "usage": {"output_tokens": 20},
        }
        yield {"type": "message_stop"}


DIALECTS = {dialect.name: dialect for dialect in (Gemini, OpenAI, Anthropic, Ollama)}
DIALECTS["responses"] = Responses
