from django.urls import path

from approvals.slack import views

app_name = "slack"
urlpatterns = [
    path("interactions", views.receive),
    path("events", views.receive),
    path("link/", views.link, name="link"),
]
