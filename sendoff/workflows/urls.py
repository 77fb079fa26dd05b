from django.urls import path

from sendoff.workflows.pages import authoring, running

app_name = "workflows"

urlpatterns = [
    path("", authoring.index, name="index"),
    path("new/", authoring.edit, name="new"),
    path("drafts/<int:id>/", authoring.draft, name="draft"),
    path("<int:id>/", authoring.workflow, name="workflow"),
    path("<int:id>/start/", running.start, name="start"),
    path("<int:id>/deactivate/", authoring.deactivate, name="deactivate"),
    path("<int:id>/starters/", authoring.starters, name="starters"),
    path("<int:id>/versions/<int:number>/", authoring.workflow, name="version"),
    path("<int:id>/versions/<int:number>/edit/", authoring.edit, name="edit"),
    path("<int:id>/versions/<int:number>/activate/", authoring.activate, name="activate"),
    path("runs/<int:id>/", running.run, name="run"),
    path("runs/<int:id>/nodes/<int:index>/", running.node, name="node"),
    path("runs/<int:id>/try-again/", running.try_again, name="try_again"),
    path("runs/<int:id>/cancel/", running.cancel, name="cancel"),
]
