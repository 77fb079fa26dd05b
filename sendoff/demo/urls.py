from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from sendoff import urls
from sendoff.demo import mailbox


@csrf_exempt
@require_POST
def accept_payment(request: HttpRequest, resource: str) -> JsonResponse:
    """Stands in for a payment provider."""
    return JsonResponse({"id": f"demo_{request.headers.get('X-Request-Id', '')[-8:]}", "status": "succeeded"})


handler500 = urls.handler500

urlpatterns = [
    path("demo/mailbox/", mailbox.page, name="demo_mailbox"),
    path("demo/payments/<path:resource>", accept_payment),
    *urls.urlpatterns,
]
