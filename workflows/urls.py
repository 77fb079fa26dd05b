from django.urls import path

from workflows.pages import authoring, editor, running

app_name = "workflows"

urlpatterns = [
    path("", authoring.index, name="index"),
    path("new/", editor.new, name="new"),
    path("new/<slug:key>/", editor.from_template, name="from_template"),
    path("drafts/<int:id>/", editor.draft, name="draft"),
    path("<int:id>/", authoring.workflow, name="workflow"),
    path("<int:id>/start/", authoring.start, name="start"),
    path("<int:id>/deactivate/", authoring.deactivate, name="deactivate"),
    path("<int:id>/rename/", authoring.rename, name="rename"),
    path("<int:id>/delete/", authoring.delete, name="delete"),
    path("<int:id>/starters/", authoring.allow_agents, name="starters"),
    path("<int:id>/versions/<int:number>/", authoring.workflow, name="version"),
    path("<int:id>/versions/<int:number>/edit/", editor.edit, name="edit"),
    path("<int:id>/versions/<int:number>/activate/", authoring.activate, name="activate"),
    path("runs/<int:id>/", running.run, name="run"),
    path("runs/<int:id>/nodes/<int:index>/", running.node, name="node"),
    path("runs/<int:id>/try-again/", running.try_again, name="try_again"),
    path("runs/<int:id>/cancel/", running.cancel, name="cancel"),
]
