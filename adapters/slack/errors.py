"""The errors of Slack's reference that come before any effect. Any other error may follow one.

Left out on purpose: `internal_error`, `fatal_error` and `update_failed`, which may have been applied in part, and
`service_unavailable`, `request_timeout` and `draft_already_sent`, which promise nothing.
"""

from adapters.outcome import Verdict

_TOO_LONG = ["msg_too_long", "msg_blocks_too_long", "attachment_payload_limit_exceeded"]
_CANNOT_BE_SHOWN = [
    "invalid_blocks",
    "invalid_blocks_format",
    "invalid_attachments",
    "block_mismatch",
    "markdown_text_conflict",
    "missing_file_data",
    "too_many_attachments",
    "too_many_contact_cards",
    "view_too_large",
]
_CANNOT_BE_SHARED = [f"slack_connect_{what}_sharing_blocked" for what in ("canvas", "file_link", "lists")]
# After one of these, the same message may still go through in a plainer form.
ABOUT_CONTENT = {"invalid_arguments", *_TOO_LONG, *_CANNOT_BE_SHOWN, *_CANNOT_BE_SHARED}

# For each verdict: what it means, and the codes that mean it.
_GROUPS: dict[Verdict, dict[str, list[str]]] = {
    Verdict.RATE_LIMITED: {"a rate limit": ["ratelimited", "rate_limited"]},
    Verdict.OVER_QUOTA: {"the workspace has used up its plan's messages": ["message_limit_exceeded"]},
    Verdict.UNREACHABLE: {
        "Slack is moving the workspace or the channel": [
            "org_login_required",
            "team_added_to_org",
            "external_channel_migrating",
        ],
    },
    Verdict.DENIED: {
        "Slack does not accept the token; copy it again from the app's settings": [
            "invalid_auth",
            "not_authed",
            "token_revoked",
            "token_expired",
        ],
        "the app has been removed from the workspace": ["account_inactive"],
        "this is the wrong kind of token": [
            "not_allowed_token_type",
            "as_user_not_supported",
            "metadata_must_be_sent_from_app",
            "enterprise_is_restricted",
            "send_on_behalf_not_allowed",
        ],
        "the app lacks the scope {needed}; add it and reinstall the app": ["missing_scope"],
        "the app may not do that in this channel": ["no_permission", "access_denied"],
        "the workspace's admins have restricted the app": ["app_access_restricted"],
        "the app is not installed in that workspace": ["team_access_not_granted", "team_not_found"],
        "the account has to set up two-factor authentication": ["two_factor_setup_required"],
        "the workspace allows no calls from this network": ["accesslimited"],
        "the bot has not joined the channel; /invite it there": ["not_in_channel"],
        "the app's Messages tab is off; turn it on under App Home": ["messages_tab_disabled"],
        "Slack no longer offers this call; upgrade Sendoff": ["deprecated_endpoint", "method_deprecated"],
        "the request arrived garbled; check api_url, and any proxy on the way": [
            "unknown_method",
            "invalid_arg_name",
            "invalid_array_arg",
            "invalid_charset",
            "invalid_form_data",
            "invalid_json",
            "invalid_post_type",
            "missing_post_type",
        ],
    },
    Verdict.INVALID: {
        "there is no such channel, or it is private and the bot has not joined": ["channel_not_found"],
        "the channel is archived": ["is_archived", "is_inactive"],
        "the message is empty": ["no_text"],
        "the message is too long": _TOO_LONG,
        "Slack cannot show the message": _CANNOT_BE_SHOWN,
        "Slack does not take the message's metadata": [
            "invalid_metadata_format",
            "invalid_metadata_schema",
            "metadata_too_large",
        ],
        "Slack does not take the request as it is": [
            "invalid_arguments",
            "agent_prompt_display_not_allowed",
            "cant_broadcast_message",
            "no_dual_broadcast_content_update",
            "draft_already_deleted",
            "draft_has_conflict",
            "draft_not_found",
            "duplicate_channel_not_found",
            "duplicate_message_not_found",
        ],
        "that message cannot have a thread": ["cannot_reply_to_message"],
        "the channel has no threads": ["restricted_action_non_threadable_channel"],
        "the channel takes only replies in threads": ["restricted_action_thread_only_channel"],
        "there is no such thread": ["thread_not_found"],
        "the message has been deleted": ["message_not_found"],
        "there is no such user": ["user_not_found", "users_not_found", "user_not_visible"],
    },
    Verdict.BLOCKED: {
        "the message cannot be changed": ["cant_update_message", "streaming_state_conflict"],
        "the message cannot be deleted": ["cant_delete_message"],
        "the workspace allows no more changes to the message": ["edit_window_closed"],
        "the workspace's admins have suspended posting": ["ekm_access_denied"],
        "the workspace's settings forbid it": ["restricted_action", "posting_to_channel_denied"],
        "the channel is read-only": ["restricted_action_read_only_channel"],
        "the thread is locked": ["restricted_action_thread_locked"],
        "the workspace's admins forbid sharing that with other organisations": _CANNOT_BE_SHARED,
    },
}

REFUSALS: dict[str, tuple[Verdict, str]] = {
    code: (verdict, meaning)
    for verdict, meanings in _GROUPS.items()
    for meaning, codes in meanings.items()
    for code in codes
}
