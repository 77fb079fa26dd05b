def slack_table(slack, **keys):
    usual = {"bot_token": slack.bot_token, "signing_secret": slack.signing_secret, "team_id": slack.team_id}
    usual |= {"channel": "C0001", "api_url": slack.api_url}
    return "\n".join(["[slack]", *(f'{key} = "{value}"' for key, value in (usual | keys).items() if value), ""])
