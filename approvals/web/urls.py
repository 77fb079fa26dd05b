from django.urls import path

from approvals.web import views

urlpatterns = [
    path("", views.inbox, name="inbox"),
    path("operations/<uuid:id>/", views.operation, name="operation"),
]
