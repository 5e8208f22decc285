"""A chat server that costs next to nothing: python -m benchmarks.loopback PORT

The path sets its behaviour: /DELAY_MS/REPLY_BYTES/VARIANTS/v1/chat/completions, or
/v1/responses. `GET /count` returns the calls since the last count, and the most open at once.
"""

import asyncio
import json
import random
import re
import sys
from functools import lru_cache

_WORDS = "net interest income rose to $4.2 billion as loans and deposits grew in the quarter"
# To a request that offers tools, it makes these calls one by one before it answers.
CALLS = [
    {"name": "get_account", "arguments": '{"account_id": "A-100"}'},
    {"name": "refund_payment", "arguments": '{"payment_id": "P-72", "amount": 45}'},
    {"name": "freeze_card", "arguments": '{"account_id": "A-100"}'},
]


@lru_cache(maxsize=64)
def reply_text(variant: int, size: int) -> str:
    rng = random.Random(variant)
    return " ".join(rng.choices(_WORDS.split(), k=size // 4))[:size] + f" ({variant})"


class Chat(asyncio.Protocol):
    requests = open_now = peak = served = 0

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport, self.buffer = transport, b""

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, found, body = self.buffer.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if not found or len(body) < int(length[1] if length else 0):
            return
        self.buffer, path = b"", head.split()[1].decode()
        self.is_responses = path.endswith("/responses")
        if not (self.is_responses or path.endswith("/chat/completions")):
            self.send({"requests": Chat.requests, "peak": Chat.peak})
            Chat.requests, Chat.peak = (0, 0) if path == "/count" else (Chat.requests, Chat.peak)
            return
        delay_ms, size, variants = map(int, path.split("/")[1:4])
        results = body.count(b'"tool_call_id"') if b'"tools"' in body else None
        Chat.requests += 1
        Chat.open_now += 1
        Chat.peak = max(Chat.peak, Chat.open_now)
        if delay_ms:
            asyncio.get_running_loop().call_later(
                delay_ms / 1000, self.answer, size, variants, results
            )
        else:
            self.answer(size, variants, results)

    def answer(self, size: int, variants: int, results: int | None) -> None:
        Chat.open_now -= 1
        Chat.served += 1
        message = {"role": "assistant", "content": reply_text(Chat.served % variants, size)}
        if self.is_responses:
            content = [{"type": "output_text", "text": message["content"], "annotations": []}]
            self.send(
                {
                    "id": f"resp_{Chat.served:024}",
                    "object": "response",
                    "created_at": 1_700_000_000,
                    "model": "bench",
                    "status": "completed",
                    "error": None,
                    "output": [message | {"type": "message", "content": content}],
                    "usage": {"input_tokens": 9, "output_tokens": 40, "total_tokens": 49},
                }
            )
            return
        if results is not None and results < len(CALLS):
            call = {"id": f"call_{Chat.served}", "type": "function", "function": CALLS[results]}
            message |= {"content": None, "tool_calls": [call]}
        self.send(
            {
                "id": f"chatcmpl-{Chat.served:024}",
                "object": "chat.completion",
                "created": 1_700_000_000,
                "model": "bench",
                "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 9, "completion_tokens": 40, "total_tokens": 49},
            }
        )

    def send(self, value: object) -> None:
        body = json.dumps(value).encode()
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
        self.transport.write(head % len(body) + body)


async def main(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Chat, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
