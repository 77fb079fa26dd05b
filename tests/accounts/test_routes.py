import pytest
from django.urls import URLResolver

from approvals.accounts import urls
from approvals.actions import login_links
from tests.accounts.steps import enrol, path_of, sign_in
from tests.fakes.oidc import Provider
from tests.notices.tables import notices

FIELDS = ("login", "password", "again", "email", "code", "next", "oldpassword", "password1", "channels", "state")


def routes(patterns, prefix="/"):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).replace("<slug:provider_id>", "sso").replace("<int:id>", "9" * 30)
        yield from routes(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else [route]


@pytest.mark.database
@pytest.mark.filterwarnings("ignore:The default verify_top_origin")  # allauth takes a post without a code for a passkey
@pytest.mark.parametrize("stage", ["signed out", "asked for a code", "signed in"])
@pytest.mark.slow
def test_no_form_however_broken_is_a_server_error(world, mailbox, visitor, stage):
    if stage != "signed out":
        sign_in(visitor)
        enrol(visitor)
    if stage == "asked for a code":
        visitor.post("/accounts/logout/")
        sign_in(visitor)
    link = path_of(login_links.invitation_link(world.admin.who))
    kept_for_last = ("login", "logout", "deactivate")  # they end the stage
    paths = sorted([link, *routes(urls.urlpatterns)], key=lambda path: any(word in path for word in kept_for_last))

    with Provider() as provider:
        world.configure(notices(mailbox), provider.table)
        for path in paths:
            assert visitor.get(path).status_code < 500
            for form in ({}, dict.fromkeys(FIELDS, "\0"), dict.fromkeys(FIELDS, "한 ٣" * 500)):
                assert visitor.post(path, form).status_code < 500
