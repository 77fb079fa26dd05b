"""allauth's views are mounted one by one. Sign-up and changing one's address have no route at all."""

from allauth.account import views as account
from allauth.mfa.base import views as mfa
from django.urls import include, path
from django.views.generic import RedirectView, TemplateView

from approvals.accounts import oidc, views

own = [
    path("link/<slug:secret>/", views.use_link, name="link"),
    path("again/", TemplateView.as_view(template_name="accounts/again.html"), name="again"),
    path("profile/", views.profile, name="profile"),
    path("profile/tokens/new/", views.new_token, name="new_token"),
    path("profile/tokens/<int:id>/revoke/", views.revoke_token, name="revoke_token"),
]

accounts = [
    path("", include((own, "accounts"))),
    path("login/", views.LoginView.as_view(), name="account_login"),
    path("logout/", account.logout, name="account_logout"),
    path("inactive/", account.account_inactive, name="account_inactive"),
    path("reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("password/change/", account.password_change, name="account_change_password"),
    path("password/set/", account.password_set, name="account_set_password"),
    path("password/reset/", views.reset_password, name="account_reset_password"),
    path("password/reset/done/", account.password_reset_done, name="account_reset_password_done"),
    path("2fa/", RedirectView.as_view(pattern_name="accounts:profile"), name="mfa_index"),
    path("2fa/authenticate/", mfa.authenticate, name="mfa_authenticate"),
    path("2fa/reauthenticate/", mfa.reauthenticate, name="mfa_reauthenticate"),
    path("2fa/totp/", include("allauth.mfa.totp.urls")),
    path("2fa/recovery-codes/", include("allauth.mfa.recovery_codes.urls")),
    path("oidc/cancelled/", RedirectView.as_view(pattern_name="account_login"), name="socialaccount_login_cancelled"),
    path("oidc/<slug:provider_id>/login/", oidc.start, name="openid_connect_login"),
    path("oidc/<slug:provider_id>/login/callback/", oidc.finish, name="openid_connect_callback"),
]

urlpatterns = [path("accounts/", include(accounts))]
