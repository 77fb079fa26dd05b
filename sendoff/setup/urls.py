from django.urls import path

from sendoff.setup.views import changes, policies, settings, start

# They share the namespace "console" with the other admin pages.
urlpatterns = [
    path("console/start/", start.start, name="start"),
    path("console/new/channel/", settings.new_channel, name="new_channel"),
    path("console/new/model/", settings.model, name="new_model"),
    path("console/new/rule/", policies.new_rule, name="new_rule"),
    path("console/channels/<str:name>/", settings.channel, name="channel"),
    path("console/models/<str:name>/", settings.model, name="model"),
    path("console/settings/", settings.settings, name="settings"),
    path("console/settings/<slug:key>/", settings.setting, name="setting"),
    path("console/policies/", policies.policies, name="policies"),
    path("console/policies/<int:number>/", policies.rule, name="rule"),
    path("console/changes/", changes.changes, name="changes"),
    path("console/changes/<int:number>/", changes.revision, name="revision"),
    path("console/changes/proposed/<int:id>/", changes.proposal, name="proposal"),
]
