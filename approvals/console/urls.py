from django.urls import path

from approvals.console.views import agents, audit, channels, learning, overview, people, runs

urlpatterns = [
    path("console/", overview.overview, name="overview"),
    path("console/channels/", channels.channels, name="channels"),
    path("console/agents/", agents.agents, name="agents"),
    path("console/agents/<str:name>/", agents.agent, name="agent"),
    path("console/people/", people.people, name="people"),
    path("console/people/<int:id>/", people.person, name="person"),
    path("console/learning/", learning.learning, name="learning"),
    path("console/learning/<str:name>/<str:channel>/", learning.lessons, name="lessons"),
    path("console/runs/", runs.runs, name="runs"),
    path("console/runs/<int:id>/", runs.run, name="run"),
    path("console/workers/", overview.workers, name="workers"),
    path("console/audit/", audit.audit, name="audit"),
]
