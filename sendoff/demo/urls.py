from django.urls import path

from sendoff import urls
from sendoff.demo import mailbox, payments

handler500 = urls.handler500

urlpatterns = [
    path("demo/mailbox/", mailbox.page, name="demo_mailbox"),
    path("demo/payments/<path:resource>", payments.accept),
    *urls.urlpatterns,
]
