"""Stands in for a payment provider."""

from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST


@csrf_exempt
@require_POST
def accept(request: HttpRequest, resource: str) -> JsonResponse:
    return JsonResponse({"id": f"demo_{request.headers.get('X-Request-Id', '')[-8:]}", "status": "succeeded"})
