"""Anthropic's streaming Messages API on loopback, as a model that calls Bash with each of `commands` in turn.

A command is its text, or the arguments of the call, in which "tool" may name another tool.
"""

import json

from tests.fakes.http import Answer, Receiver


class ScriptedClaude(Receiver):
    def __init__(self):
        super().__init__()
        self.commands, self._calls = [], 0

    def results(self):
        """What the model has been told of its calls."""
        blocks = [block for message in self.to("/v1/messages")[-1].json["messages"] for block in message["content"]]
        return [str(block["content"]) for block in blocks if isinstance(block, dict) and block["type"] == "tool_result"]

    def answer(self, request):
        if not request.path.endswith("/v1/messages"):
            return 404
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}, "end_turn"
        if self.commands and request.json.get("tools"):
            self._calls += 1
            arguments = self.commands.pop(0)
            if isinstance(arguments, str):
                arguments = {"command": arguments, "description": f"Try number {self._calls}"}
            tool = arguments.pop("tool", "Bash")
            block = {"type": "tool_use", "id": f"toolu_{self._calls}", "name": tool, "input": {}}
            delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.requests)}", "type": "message", "role": "assistant", "content": []}
        events = {
            "message_start": {"message": message | {"model": request.json["model"], "usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }
        stream = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events.items()
        )
        return Answer(200, stream.encode(), {"Content-Type": "text/event-stream"})
