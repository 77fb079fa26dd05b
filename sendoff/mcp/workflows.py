from typing import Any

from approvals.callers import Caller
from sendoff.api.workflows import findings
from sendoff.mcp.registry import tool
from workflows.language import format, parsing


@tool(format.Document, read_only=True)
def validate_workflow(caller: Caller, arguments: Any) -> dict[str, Any]:
    """Check a workflow and get all its errors at once, each with its path. Nothing is stored or run; an admin adds it.
    The config of each type: trigger {} or {cron, timezone}; read {channel, path}; ai {prompt, outputSchema};
    condition {left, operator, right}, with edges whose `when` is true or false; loop {items}, with edges whose `when`
    is each or done; send {channel, payload}. A string may hold {{NODE.output}}, {{NODE.output.FIELD}},
    {{trigger.date}} or, in a loop, {{item}}."""
    wrapped = isinstance(arguments, dict) and arguments.keys() == {"workflow"}
    return findings(caller, parsing.read(arguments["workflow"] if wrapped else arguments))
