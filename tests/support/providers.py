"""Loopback stand-ins for Claude, OpenAI, Bedrock and Ollama, for the real LangChain clients to talk to.

    with FakeClaude() as fake:
        fake.replies = [Call("look", {}), "Done.", Stop("max_tokens")]
        model = fake.client()

Each answers HTTP 400 to a request that breaks one of its provider's documented rules. None streams.
"""

import json
import re
from hashlib import sha256
from http.server import BaseHTTPRequestHandler
from itertools import count, pairwise
from typing import NamedTuple

from tests.support.loopback import LoopbackServer
from tests.support.schemas import claude_problem, openai_problem


class Call(NamedTuple):
    """A reply that calls a tool."""

    name: str
    args: dict


class Stop(NamedTuple):
    """A reply with no content, and the provider's word for why."""

    reason: str


class RefusedError(Exception):
    """The request breaks a rule."""


def require(condition, rule):
    if not condition:
        raise RefusedError(rule)


class FakeProvider(LoopbackServer):
    """The server. It keeps the body of each request, and uses up `replies` in order before it says "OK."."""

    def __init__(self):
        super().__init__(_Handler)
        self.replies, self.requests, self._numbers = [], [], count()
        self.takes_schemas = True

    @property
    def sent(self):
        """The newest request, as JSON."""
        return json.dumps(self.requests[-1], ensure_ascii=False)

    def respond(self, body):
        self.requests.append(body)
        try:
            self.check(body)
            if (schema := self.schema_in(body)) is not None:
                require(self.takes_schemas, "This model does not support the json_schema format.")
                problem = self.schema_problem(schema)
                require(not problem, problem)
        except RefusedError as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal)}
            return 400, {"type": "error", "error": error, "message": str(refusal)}
        return 200, self.answer(body, self.replies.pop(0) if self.replies else "OK.", f"id{next(self._numbers)}")


def _check_pairs(calls_and_results, id_pattern):
    """Each message answers exactly the calls of the one before, and no id is used twice."""
    waiting, used = [], []
    for calls, results in calls_and_results:
        require(sorted(results) == sorted(waiting), "Each tool call needs its result in the next message.")
        require(all(re.fullmatch(id_pattern, id_ or "") for id_ in calls), "A tool call's id is malformed.")
        waiting, used = calls, used + calls
    require(not waiting, "The last tool call has no result.")
    require(len(set(used)) == len(used), "Tool call ids must be unique.")


def _signature(before, blocks):
    """Stands for all that precedes a thinking block. Cache markers may come and go."""
    text = json.dumps([before, [block for block in blocks if "cachePoint" not in block]], sort_keys=True)
    return sha256(re.sub(r'"cache_control": \{[^}]*\}, ', "", text).encode()).hexdigest()


class FakeClaude(FakeProvider):
    """The Messages API. It thinks before every reply, and takes thinking back only after the very same prefix."""

    def client(self, **options):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="claude-sonnet-5-5", api_key="dummy", base_url=self.url, max_retries=0, **options)

    schema_problem = staticmethod(claude_problem)

    def schema_in(self, body):
        require("response_format" not in body, "response_format: Extra inputs are not permitted.")
        format_ = body.get("output_config", {}).get("format")
        require(not format_ or format_["type"] == "json_schema", "The format's type must be json_schema.")
        return format_ and format_["schema"]

    def check(self, body):
        messages = [(message["role"], self._blocks(message["content"])) for message in body["messages"]]
        require(messages and messages[-1][0] == "user", "The conversation must end with a user message.")
        require(json.dumps(body).count('"cache_control"') <= 4, "At most 4 blocks may have cache_control.")
        for position, (role, blocks) in enumerate(messages):
            require(role in ("user", "assistant") and blocks, "A message needs a role and content.")
            for block in blocks:
                require(block["type"] != "text" or block["text"].strip(), "Text blocks must not be blank.")
                if block["type"] == "thinking":
                    expected = self._sign(body, body["messages"][:position])
                    require(block.get("signature") == expected, "The block is bound to a different conversation.")
        ids = [
            (
                [block["id"] for block in blocks if block["type"] == "tool_use"],
                [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"],
            )
            for _, blocks in messages
        ]
        _check_pairs(ids, r"[\w-]+")

    def answer(self, body, reply, id_):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": self._sign(body, body["messages"])}]
        if isinstance(reply, Call):
            content.append({"type": "tool_use", "id": id_, "name": reply.name, "input": reply.args})
        elif isinstance(reply, str):
            content.append({"type": "text", "text": reply})
        reason = reply.reason if isinstance(reply, Stop) else "end_turn"
        head = {"id": id_, "type": "message", "role": "assistant", "model": body["model"]}
        return {**head, "content": content, "stop_reason": reason, "usage": {"input_tokens": 1, "output_tokens": 1}}

    def _sign(self, body, messages):
        blocks = [block for message in messages for block in self._blocks(message["content"])]
        return _signature([self._blocks(body.get("system", [])), body.get("tools")], blocks)

    @staticmethod
    def _blocks(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content


class FakeBedrock(FakeProvider):
    """The Converse API. Like Claude, it thinks before every reply."""

    def client(self, model="us.anthropic.claude-sonnet-5-5", **options):
        from langchain_aws import ChatBedrockConverse

        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy", "region_name": "us-east-1"}
        return ChatBedrockConverse(model=model, base_url=self.url, **keys, **options)

    schema_problem = staticmethod(claude_problem)

    def schema_in(self, body):
        format_ = body.get("outputConfig", {}).get("textFormat")
        require(not format_ or format_["type"] == "json_schema", "The format's type must be json_schema.")
        return format_ and json.loads(format_["structure"]["jsonSchema"]["schema"])

    def check(self, body):
        messages = body["messages"]
        roles = [message["role"] for message in messages]
        require(roles[0] == "user", "A conversation must start with a user message.")
        require(roles[-1] == "user", "The conversation must end with a user message.")
        require(all(one != next_ for one, next_ in pairwise(roles)), "The roles must alternate.")
        require(json.dumps(body).count('"cachePoint"') <= 4, "At most 4 cache points are allowed.")
        for position, message in enumerate(messages):
            require(message["content"], "The content field is empty.")
            for block in message["content"]:
                require(block.get("text", "x").strip(), "The text field is blank.")
                require("toolUse" not in block or "toolConfig" in body, "The toolConfig field must be defined.")
                if "reasoningContent" in block:
                    signature = block["reasoningContent"]["reasoningText"]["signature"]
                    require(signature == self._sign(body, messages[:position]), "The block is bound to another prefix.")
        ids = [
            [[b[kind]["toolUseId"] for b in message["content"] if kind in b] for kind in ("toolUse", "toolResult")]
            for message in messages
        ]
        _check_pairs(ids, r"[\w-]{1,64}")

    def answer(self, body, reply, id_):
        thought = {"text": "Hm.", "signature": self._sign(body, body["messages"])}
        content = [{"reasoningContent": {"reasoningText": thought}}]
        if isinstance(reply, Call):
            content.append({"toolUse": {"toolUseId": id_, "name": reply.name, "input": reply.args}})
        elif isinstance(reply, str):
            content.append({"text": reply})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": reply.reason if isinstance(reply, Stop) else "end_turn",
            "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
            "metrics": {"latencyMs": 1},
        }

    def _sign(self, body, messages):
        blocks = [block for message in messages for block in message["content"]]
        return _signature(None, [*body.get("system", ()), *body.get("toolConfig", {}).get("tools", ()), *blocks])


class FakeOpenAI(FakeProvider):
    """Chat Completions."""

    def client(self, **options):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="gpt-4.1", api_key="dummy", base_url=self.url, max_retries=0, **options)

    schema_problem = staticmethod(openai_problem)

    def schema_in(self, body):
        described = body.get("response_format", {}).get("json_schema")
        require(not described or re.fullmatch(r"[\w-]{1,64}", described.get("name", "")), "The name is invalid.")
        return described["schema"] if described and described.get("strict") else None

    def check(self, body):
        require("cache_control" not in body, "Unknown parameter: cache_control.")
        waiting = []
        for message in body["messages"]:
            role, content = message["role"], message.get("content")
            require(role in ("system", "developer", "user", "assistant", "tool"), "The role is invalid.")
            require(re.fullmatch(r"[^\s<|\\/>]+", message.get("name", "x")), "The name is invalid.")
            require(content not in (None, []) or message.get("tool_calls"), "The content is missing.")
            kinds = {part["type"] for part in content} if isinstance(content, list) else set()
            require(role == "user" or kinds <= {"text"}, "Only a user's message may have more than text.")
            if role == "tool":
                require(message["tool_call_id"] in waiting, "A tool message must answer a preceding call.")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "Each tool call must be followed by a tool message.")
                waiting = [call["id"] for call in message.get("tool_calls", ())]
                require(all(id_ and len(id_) <= 40 for id_ in waiting), "A tool call's id is missing or too long.")
        require(not waiting, "Each tool call must be followed by a tool message.")

    def answer(self, body, reply, id_):
        message = {"role": "assistant", "content": reply if isinstance(reply, str) else None}
        if isinstance(reply, Call):
            function = {"name": reply.name, "arguments": json.dumps(reply.args)}
            message["tool_calls"] = [{"id": id_, "type": "function", "function": function}]
        choice = {"index": 0, "message": message, "finish_reason": reply.reason if isinstance(reply, Stop) else "stop"}
        return {"id": id_, "object": "chat.completion", "created": 0, "model": body["model"], "choices": [choice]}


class FakeOllama(FakeProvider):
    """`/api/chat`. Where the real one would cut a long prompt silently, this one refuses, so that a test can tell."""

    def client(self, **options):
        from langchain_ollama import ChatOllama

        return ChatOllama(model="llama3.2", base_url=self.url, **options)

    def schema_in(self, body):
        return None if body.get("format") in (None, "", "json") else body["format"]

    def schema_problem(self, schema):
        return None if isinstance(schema, dict) and "type" in schema else 'The format must be "json" or a JSON schema.'

    def check(self, body):
        messages = body["messages"]
        require({m["role"] for m in messages} <= {"system", "user", "assistant", "tool"}, "The role is invalid.")
        tokens = sum(len(message.get("content", "")) for message in messages) // 4
        require(tokens <= body.get("options", {}).get("num_ctx", 4096), "The prompt would be truncated.")

    def answer(self, body, reply, id_):
        message = {"role": "assistant", "content": reply if isinstance(reply, str) else ""}
        if isinstance(reply, Call):
            message["tool_calls"] = [{"function": {"name": reply.name, "arguments": reply.args}}]
        reason = reply.reason if isinstance(reply, Stop) else "stop"
        return {"model": body["model"], "message": message, "done": True, "done_reason": reason}


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP for a `FakeProvider`."""

    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        status, answer = self.server.fake.respond(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
