"""A bare MCP server that logs the bytes of each call and misbehaves on request. Run as a script, it serves stdio."""

import json
import os
import sys
import time
from pathlib import Path

RECORD = {
    "name": "record",
    "description": "Record an entry.",
    "inputSchema": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "text": {"type": "string", "pattern": "^\\p{L}*"},
            "amount": {"type": "number", "minimum": 0},
            "count": {"type": "integer"},
            "urgent": {"type": "boolean"},
            "lines": {"type": "array", "items": {"$ref": "#/definitions/line"}},
            "pair": {"type": "array", "items": [{"type": "string"}, {"type": "integer"}]},
            "memo": {"type": ["string", "null"]},
        },
        "definitions": {"line": {"type": "object", "properties": {"units": {"type": "integer"}}}},
        "required": ["text"],
        "additionalProperties": False,
    },
}
ERASE = {"name": "erase.all", "inputSchema": {"type": "object"}}
ANSWERS = {
    "tool error": {"result": {"content": [{"type": "text", "text": "Disk full"}], "isError": True}},
    "bad output": {"error": {"code": -32602, "message": "Output validation error"}},
    "no method": {"error": {"code": -32601, "message": "Method not found"}},
    "failed halfway": {"error": {"code": -32600, "message": "Failed to update the comment: timeout"}},
    "wrong revision": {"error": {"code": -32022, "message": "Unsupported protocol version"}},
    "asks": {"result": {"resultType": "input_required", "inputRequests": {}}},
    "half a pair": {"result": {"content": [{"type": "text", "text": "\ud800"}]}},
    "huge": {"result": {"content": [{"type": "text", "text": "x" * 6_000_000}]}},
}


def answer(message):
    method, params = message["method"], message.get("params", {})
    if method == "initialize":
        info = {"name": "ledger", "version": "1"}
        reply = {"result": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif method == "tools/list":
        second = {"tools": [RECORD, {"name": "no schema"}, None]}
        reply = {"result": second if params.get("cursor") else {"tools": [ERASE], "nextCursor": "2"}}
    else:
        done = {"result": {"content": [{"type": "text", "text": "Recorded"}]}}
        reply = ANSWERS.get(params["arguments"].get("text"), done)
    return {"jsonrpc": "2.0", "id": message["id"]} | reply


def serve():
    print("ledger server 1.0 is ready", flush=True)
    Path("environment.json").write_text(json.dumps({"pid": os.getpid(), "group": os.getpgrp(), **os.environ}))
    for line in sys.stdin:
        if not {"id", "method"} <= (message := json.loads(line)).keys():
            continue
        if Path("stuck").exists():
            time.sleep(600)
        if message["method"] == "tools/call":
            with Path("calls.log").open("a") as log:
                log.write(line)
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "method": "ping"}), flush=True)
            if Path("crash").exists():
                Path("crash").unlink()
                sys.exit("out of memory")
            if Path("hang").exists():
                Path("hang").unlink()
                time.sleep(600)
        print(json.dumps(answer(message)), flush=True)


if __name__ == "__main__":
    serve()
