"""Anthropic's and OpenAI's SDKs for Node, streaming."""
import json
import queue
import select
from pathlib import Path

import pytest

from harness.wait import PATIENCE

from .stage import needs

INSTALLED = Path(__file__).parents[2] / "build/sdks"
SCRIPT = Path(__file__).with_name("stream.cjs")


class Anthropic:
    name = "anthropic"
    last = 'event: message_stop\ndata: {"type": "message_stop"}\n\n'

    @staticmethod
    def event(text):
        data = {"type": "content_block_delta", "index": 0,
                "delta": {"type": "text_delta", "text": text}}
        return f"event: content_block_delta\ndata: {json.dumps(data)}\n\n"


class OpenAI:
    name = "openai"
    last = "data: [DONE]\n\n"

    @staticmethod
    def event(text):
        data = {"object": "chat.completion.chunk",
                "choices": [{"index": 0, "delta": {"content": text}}]}
        return f"data: {json.dumps(data)}\n\n"


class Model:
    """Sends each chunk that it is given, up to an empty one. None makes it hang up instead."""

    def __init__(self):
        self.chunks = queue.Queue()

    def __call__(self, wire, _):
        wire.send_head("HTTP/1.1 200 OK", {"Content-Type": "text/event-stream",
                                           "Transfer-Encoding": "chunked"})
        while (chunk := self.chunks.get(timeout=PATIENCE)) is not None:
            wire.send_chunk(chunk.encode())
            if not chunk:
                return True
        return False


@pytest.fixture(params=[Anthropic, OpenAI], ids=lambda api: api.name)
def api(request):
    needs("node")
    if not (INSTALLED / "installed").exists():
        pytest.skip("needs the SDKs, from scripts/install-sdks")
    return request.param


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def sandbox(api, make_sandbox, make_site, model):
    site = make_site("model.test")  # these versions both send their key as Bearer
    site.answer = model
    made = make_sandbox(site, "--service", api.name)
    made.variables.update({"NODE_PATH": str(INSTALLED / "node_modules"),
                           f"{api.name.upper()}_BASE_URL": site.url})
    return made


def next_line(client):
    assert select.select([client.stdout], [], [], PATIENCE)[0], "the event is held back"
    return client.stdout.readline().decode().strip() or client.stderr.read().decode()


def test_each_event_arrives_before_the_next_is_sent(api, model, sandbox):
    sandbox.assert_locked_out("node", SCRIPT, api.name)
    sandbox.grant_key()

    with sandbox.start("node", SCRIPT, api.name) as client:
        for word in ["one", "two", "three", "four", "five"]:
            model.chunks.put(api.event(word))
            assert next_line(client) == word
        model.chunks.put(api.last)
        model.chunks.put("")
        sandbox.finish(client)

    (request,) = sandbox.site.admitted
    assert json.loads(request.body)["stream"] is True


@pytest.mark.slow
def test_a_stream_that_is_cut_is_an_error(api, model, sandbox):
    sandbox.grant_key()

    with sandbox.start("node", SCRIPT, api.name) as client:
        model.chunks.put(api.event("one"))
        assert next_line(client) == "one"
        model.chunks.put(None)
        result = sandbox.finish(client, check=False)

    assert result.returncode != 0 and "terminated" in result.stderr
