import json

import pytest

OLD = "2025-06-18"


class Visitor:
    """Speaks to /mcp as a client of an old revision does, with full control over the bytes."""

    def __init__(self, installation, token=None):
        self.installation, self.token = installation, token or installation.agent

    def post(self, content, path="/mcp", **headers):
        usual = {
            "Authorization": f"Bearer {self.token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": OLD,
        }
        return self.installation.http.post(path, content=content, headers=usual | headers)

    def tools(self):
        answer = self.post('{"jsonrpc":"2.0","id":1,"method":"tools/list"}').raise_for_status().json()
        return {tool["name"]: tool for tool in answer["result"]["tools"]}

    def result(self, name, arguments, **headers):
        """`arguments` is a value, or bytes that spell one."""
        spelled = arguments if isinstance(arguments, bytes) else json.dumps(arguments).encode()
        request = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%b","arguments":%b}}'
        return self.post(request % (name.encode(), spelled), **headers).raise_for_status().json()["result"]

    def call(self, tool, /, **arguments):
        result = self.result(tool, arguments)
        assert not result["isError"], result
        return content_of(result)

    def refusal(self, tool, arguments):
        result = self.result(tool, arguments)
        assert result["isError"], result
        return content_of(result)


def content_of(result):
    return json.loads(result["content"][0]["text"])


@pytest.fixture
def visitor(served):
    return Visitor(served)
