"""Where a provider says what became of a send. The adapter checks the signature."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from approvals.actions.perform import take_report
from sendoff.config import config


@csrf_exempt
@require_POST
def receive(request: HttpRequest, channel: str, request_id: str) -> HttpResponse:
    route = config().routes.get(channel)
    headers = {name.lower(): value for name, value in request.headers.items()}
    report = None
    if route:
        report = route.adapter.read_report(request_id, headers, request.body)
    if report is None:
        return HttpResponse("This is not a report that the channel's provider signed.", "text/plain", 403)
    return HttpResponse(status=204 if take_report(channel, request_id, report) else 404)
