from django.urls import path

from sendoff import urls
from sendoff.demo import mailbox, providers

handler500 = urls.handler500

urlpatterns = [
    path("demo/mailbox/", mailbox.page, name="demo_mailbox"),
    path("demo/payments/payment_intents/<slug:id>", providers.payment),
    path("demo/payments/refunds", providers.refund),
    path("demo/shop/sales", providers.sales),
    *urls.urlpatterns,
]
