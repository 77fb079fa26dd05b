"""Makes the calls that test_both.py asks for, one JSON line each. client-js/test/driver.ts is its twin."""

import sys
import threading
from decimal import Decimal

from sendoff_client import NoEffect, Operation, Sendoff, SendoffError, ToolError, current_claim, exact

ERRORS = {
    "crash": RuntimeError("half\0way \ud83d"),
    "no_effect": NoEffect("No such order."),
    "retry": NoEffect("Busy.", retry=True),
    "listed_no_effect": KeyError("order"),
    "listed_retry": ConnectionRefusedError(),
    "tool_error": ToolError("Exit status 1.", result={"status": 1}),
}
printing = threading.Lock()


def gate(sendoff, runs, arguments, does="return", **options):
    @sendoff.gate(no_effect=KeyError, retry_on=ConnectionRefusedError, **options)
    def refund(order: str, amount: Decimal):
        runs.append({"arguments": {"order": order, "amount": amount}, "request_id": current_claim().request_id})
        if does in ERRORS:
            raise ERRORS[does]
        if does == "hang":
            threading.Event().wait()
        return {"refunded": amount} if does == "return" else object()

    result = refund(**arguments)
    return "no JSON" if type(result) is object else result


def received(value):
    return Operation.model_validate(value) if isinstance(value, dict) and "digest" in value else value


def plain(value):
    if isinstance(value, Operation):
        return value.model_dump() | {"sent": value.sent, "underway": value.underway}
    return list(map(plain, value)) if isinstance(value, list) else value


def answer(id, url, token, patience, method, args, options):
    runs = []
    options = {name: received(value) for name, value in options.items()}
    if "timeout" in options:
        options["timeout"] = float(options["timeout"])
    try:
        with Sendoff(url, token, patience=float(patience)) as sendoff:
            if method == "gate":
                reply = {"value": gate(sendoff, runs, *args, **options)}
            else:
                reply = {"value": plain(getattr(sendoff, method)(*map(received, args), **options))}
    except Exception as error:
        facts = {name: plain(getattr(error, name, None)) for name in ("code", "key", "errors", "operation")}
        message = str(error) if isinstance(error, SendoffError) else repr(error)
        reply = {"error": {"name": type(error).__name__, "message": message} | facts}
    with printing:
        sys.stdout.buffer.write(exact.encode(exact.dumps({"id": id, "runs": runs} | reply)) + b"\n")
        sys.stdout.flush()


for line in sys.stdin.buffer:
    threading.Thread(target=answer, kwargs=exact.loads(line), daemon=True).start()
