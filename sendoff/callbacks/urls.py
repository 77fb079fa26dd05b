from django.urls import path

from sendoff.callbacks import views

app_name = "callbacks"
urlpatterns = [path("console/agents/<str:name>/webhook/", views.webhook, name="webhook")]
