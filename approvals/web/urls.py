from django.urls import include, path, re_path

from approvals.web.views import bulk, cover, editor, evidence, files, group, inbox, operation

one_operation = [
    path("", operation.page, name="operation"),
    path("edit/", editor.page, name="edit"),
    path("evidence/", evidence.page, name="evidence"),
    path("evidence.json", evidence.download, name="evidence_file"),
    path("next/", operation.skip, name="skip"),
    path("pulse/", operation.pulse, name="operation_pulse"),
    path("versions/<int:number>/advice/", operation.advice, name="operation_advice"),
    path("versions/<int:number>/html/", files.html, name="mail_html"),
    path("versions/<int:number>/pictures/", files.pictures, name="pictures"),
    path("versions/<int:number>/attachments/<int:index>/", files.attachment, name="attachment"),
]

urlpatterns = [
    path("", inbox.page, name="inbox"),
    re_path(r"^(?P<tab>all|unknown|failed|done)/$", inbox.page, name="queue"),
    path("pulse/", inbox.pulse, name="pulse"),
    path("cover/", cover.page, name="cover"),
    path("bulk/", bulk.page, name="bulk"),
    path("groups/<uuid:id>/", group.page, name="group"),
    path("operations/<uuid:id>/", include(one_operation)),
]
